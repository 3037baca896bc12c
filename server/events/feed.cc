#include "server/events/feed.h"

#include <algorithm>

namespace idlegate {

Feed::Feed(EventLog& log, std::string its_name, EventTypes types, bool keeps,
           std::function<void()> on_ready)
    : log_(log), types_(types), cursor_(log, std::move(on_ready)) {
  name = std::move(its_name);
  keeps_messages = keeps && types.Has(EventType::kMessage);
  log_.Add(*this);
}

Feed::~Feed() { log_.Remove(*this); }

void Feed::MoveTo(Place to) {
  place = to;
  cursor_.MoveTo(to);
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
  if (piece == nullptr) return false;
  if (piece->begins && !large_.empty()) std::string().swap(large_);
  if (piece->type != EventType::kGap && !types_.Has(piece->type)) return true;
  dropped_ += piece->lost;
  Event event{piece->type, piece->seq, piece->origin, piece->json, piece->owner};
  if (!piece->begins || !piece->ends) {
    large_ += piece->json;
    if (!piece->ends) return true;
    event.owner = std::make_shared<const std::string>(std::exchange(large_, {}));
    event.json = *event.owner;
  } else if (types_ != EventTypes()) {
    // A few events of a rare type must not hold a whole segment each.
    event.owner = std::make_shared<const std::string>(event.json);
    event.json = *event.owner;
  }
  ready_bytes_ += event.json.size();
  ready_.push_back({std::move(event), cursor_.place()});
  return true;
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
