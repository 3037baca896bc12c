#include "server/events/feed.h"

#include <spdlog/spdlog.h>

#include <algorithm>

namespace idlegate {

Feed::Feed(EventLog& log, std::string its_name, EventTypes its_types, bool keeps,
           std::function<void()> on_ready)
    : log_(log), cursor_(log, std::move(on_ready)) {
  name = std::move(its_name);
  types = its_types;
  keeps_messages = keeps && types.Has(EventType::kMessage);
  log_.Add(*this);
}

Feed::~Feed() {
  ReportSkipped();
  log_.Remove(*this);
}

void Feed::Resume(const SinkPlace& from) {
  place = from;
  cursor_.MoveTo(from);
  given_up_ = {from.types.bits & ~types.bits};
  inherited_end_ = log_.index().end();
  std::string names;
  for (size_t i = 0; i < kEnumNames<EventType>.size(); ++i) {
    const auto type = static_cast<EventType>(i);
    if (type == EventType::kGap || !given_up_.Has(type)) continue;
    names.append(names.empty() ? "" : ", ").append(Name(type));
  }
  if (names.empty()) return;
  // The exact count comes later, when the sink has got that far.
  spdlog::warn("{} no longer takes events of type {}, and will skip any among the {} that wait",
               name, names, waiting_events());
}

void Feed::ReadAhead(size_t batch_bytes, size_t batch_events) {
  while (ready_.size() / 2 < batch_events && ready_bytes_ / 2 < batch_bytes && ReadNext()) {
  }
  if (ready_.empty()) place = cursor_.place();
}

size_t Feed::Batch(size_t max_events, size_t max_bytes) {
  ReadAhead(max_bytes, max_events);
  size_t count = 0;
  for (size_t bytes = 0; count < std::min(max_events, ready_.size()); ++count) {
    const Event& event = ready_[count].event;
    bytes += event.json.size();
    if (count > 0 && (bytes > max_bytes || event.origin != ready_.front().event.origin)) break;
  }
  return count;
}

bool Feed::ReadNext() {
  const Cursor::Piece* piece = cursor_.Next();
  if (piece != nullptr && piece->ends && given_up_.Has(piece->type)) CountSkipped(*piece);
  if (cursor_.place().position >= inherited_end_) ReportSkipped();
  if (piece == nullptr) return false;
  if (piece->begins && !large_.empty()) std::string().swap(large_);
  if (piece->type != EventType::kGap && !types.Has(piece->type)) return true;
  dropped_ += piece->lost;
  Event event{piece->type, piece->seq, piece->origin, piece->json, piece->owner};
  if (!piece->begins || !piece->ends) {
    large_ += piece->json;
    if (!piece->ends) return true;
    event.owner = std::make_shared<const std::string>(std::exchange(large_, {}));
    event.json = *event.owner;
  } else if (types != EventTypes()) {
    // A few events of a rare type must not hold a whole segment each.
    event = Detached(std::move(event));
  }
  ready_bytes_ += event.json.size();
  ready_.push_back({std::move(event), cursor_.place()});
  return true;
}

void Feed::CountSkipped(const Cursor::Piece& piece) {
  if (piece.type == EventType::kGap || cursor_.place().position > inherited_end_) return;
  ++skipped_;
  ++dropped_;
}

void Feed::ReportSkipped() {
  if (skipped_ == 0) return;
  spdlog::warn("{} skipped {} waiting events, of types that it no longer takes", name,
               std::exchange(skipped_, 0));
}

void Feed::Pop(size_t count) {
  for (; count > 0; --count) {
    place = ready_.front().after;
    ready_bytes_ -= ready_.front().event.json.size();
    ready_.pop_front();
  }
  if (ready_.empty()) place = cursor_.place();
}

bool Feed::Reach(size_t index, size_t max_bytes) {
  while (ready_.size() <= index && ready_bytes_ - ready_.front().event.json.size() < max_bytes &&
         ReadNext()) {
  }
  return index < ready_.size();
}

Event Feed::GapForFirst() const {
  const Event& first = ready_.front().event;
  const auto json =
      std::make_shared<const std::string>(log_.format().Gap(*first.origin, first.seq, first.seq));
  return {EventType::kGap, first.seq, first.origin, *json, json};
}

void Feed::SetAside() {
  Event& event = ready_.front().event;
  log_.storage().AddUndelivered(event);
  ready_bytes_ -= event.json.size();
  event = GapForFirst();
  ready_bytes_ += event.json.size();
}

bool Feed::empty() const {
  return ready_.empty() && !log_.writing() && place.position >= log_.index().end();
}

bool Feed::EndsWith(size_t count) const {
  return ready_.size() == count && cursor_.place().position >= log_.index().end();
}

uint64_t Feed::waiting_events() const { return log_.EventsAfter(place); }

uint64_t Feed::waiting_bytes() const {
  return log_.index().BytesIn({std::min(place.position, log_.index().end()), log_.index().end()});
}

}  // namespace idlegate
