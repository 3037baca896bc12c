#include "server/events/history.h"

#include <algorithm>

#include "server/events/event_codec.h"

namespace idlegate {

void History::set_max_events(size_t max_events) {
  max_events_ = max_events;
  Trim();
}

void History::Push(EventPtr event) {
  bytes_ += event->json.size();
  events_.push_back(std::move(event));
  Trim();
}

std::vector<EventPtr> History::Read(uint64_t after, size_t max_bytes) const {
  std::vector<EventPtr> found;
  if (after < forgotten_through_) found.push_back(format_.Gap(after + 1, forgotten_through_));
  auto next = std::ranges::upper_bound(events_, after, {}, &Event::seq);
  for (size_t bytes = 0; next != events_.end() && bytes < max_bytes; ++next) {
    bytes += (*next)->json.size();
    found.push_back(*next);
  }
  return found;
}

void History::Export(uint64_t after, Encoder& out) const {
  out.Number(forgotten_through_);
  const auto first = std::ranges::upper_bound(events_, after, {}, &Event::seq);
  EncodeEvents(std::vector(first, events_.end()), out);
}

void History::Import(Decoder& in) {
  forgotten_through_ = std::max(forgotten_through_, in.Number());
  Trim();
  DecodeEvents(in, [this](EventPtr event) {
    if (event->seq <= (events_.empty() ? forgotten_through_ : events_.back()->seq)) {
      throw std::runtime_error("event data is out of order");
    }
    Push(std::move(event));
  });
}

void History::Trim() {
  while (!events_.empty() && (events_.size() > max_events_ || bytes_ > kMaxBytes ||
                              events_.front()->seq <= forgotten_through_)) {
    forgotten_through_ = std::max(forgotten_through_, events_.front()->seq);
    bytes_ -= events_.front()->json.size();
    events_.pop_front();
  }
}

}  // namespace idlegate
