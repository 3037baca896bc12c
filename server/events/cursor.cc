#include "server/events/cursor.h"

#include <algorithm>

namespace idlegate {

Cursor::Cursor(EventLog& log, std::function<void()> on_ready)
    : log_(log), loading_(std::make_shared<Loading>(Loading{std::move(on_ready)})) {}

void Cursor::MoveTo(Place place) {
  place_ = place;
  position_ = place.position;
  bytes_.reset();
  in_event_ = false;
  const Segment* before = position_ != 0 ? log_.index().Find(position_ - 1) : nullptr;
  origin_ = before != nullptr && before->begin < position_ ? before->origin : nullptr;
}

void Cursor::MoveAfter(uint64_t seq) {
  const uint64_t from = std::max(seq, log_.HistoryFloor());
  MoveTo({log_.PositionNear(from), from});
  origin_ = log_.format().own_origin();
  gap_from_ = seq < from ? seq + 1 : 0;
}

const Cursor::Piece* Cursor::Next() {
  if (gap_from_ != 0) {
    MakeGap(origin_, std::exchange(gap_from_, 0), place_.seq);
    return &piece_;
  }
  while (true) {
    if (!bytes_ || position_ - segment_.begin >= bytes_->size()) {
      const Segment* segment = log_.index().Find(position_);
      if (segment == nullptr) return nullptr;
      bytes_.reset();
      piece_.owner.reset();
      position_ = std::max(position_, segment->begin);
      if (segment->dropped || segment->unreadable) {
        if (PassOver(*segment)) return &piece_;
        continue;
      }
      if (!Enter(*segment)) return nullptr;
    }
    const std::optional<Record> record =
        Record::Read(std::string_view(*bytes_).substr(position_ - segment_.begin));
    if (!record) {
      log_.storage().Condemn(segment_.begin);
      if (PassOver(segment_)) return &piece_;
      continue;
    }
    position_ += record->size();
    const bool seen = segment_.origin == origin_ && record->seq <= place_.seq;
    if (seen || !(record->begins || in_event_)) {
      if (!in_event_) place_.position = position_;
      continue;
    }
    in_event_ = !record->ends;
    if (record->ends) {
      place_ = {position_, record->seq};
      if (origin_ != segment_.origin) origin_ = segment_.origin;
    }
    static_cast<Record&>(piece_) = *record;
    if (piece_.owner != bytes_) piece_ = {*record, segment_.origin, bytes_};
    return &piece_;
  }
}

bool Cursor::Enter(const Segment& segment) {
  segment_ = segment;
  bytes_ = segment.lent.lock();
  loading_->bytes.reset();
  if (bytes_ || std::exchange(loading_->under_way, true)) return bytes_ != nullptr;
  log_.storage().Load(segment, [weak = std::weak_ptr(loading_)](LogStorage::Bytes bytes) {
    const std::shared_ptr<Loading> loading = weak.lock();
    if (!loading) return;
    loading->under_way = false;
    // This keeps the segment in memory until the cursor enters it.
    loading->bytes = std::move(bytes);
    loading->on_ready();
  });
  return false;
}

bool Cursor::PassOver(const SegmentInfo& missing) {
  const uint64_t seen = missing.origin == origin_ ? place_.seq : 0;
  const uint64_t from = std::max(missing.first_seq, seen + 1);
  position_ = std::max(position_ + 1, missing.end);
  place_ = {position_, std::max(seen, missing.last_seq)};
  origin_ = missing.origin;
  in_event_ = false;
  bytes_.reset();
  if (from > missing.last_seq) return false;
  MakeGap(missing.origin, from, missing.last_seq);
  return true;
}

void Cursor::MakeGap(const OriginPtr& origin, uint64_t from, uint64_t to) {
  const auto json = std::make_shared<const std::string>(log_.format().Gap(*origin, from, to));
  piece_ = {{EventType::kGap, to, *json}, origin, json, to - from + 1};
}

}  // namespace idlegate
