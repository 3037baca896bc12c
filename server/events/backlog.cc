#include "server/events/backlog.h"

#include "server/events/event_codec.h"

namespace idlegate {

void Backlog::Push(const EventPtr& event) {
  // Making real room first gives a slow consumer a few long gaps, not one between all events.
  shedding_ = droppable_bytes_ >= (shedding_ ? kMaxBytes / 4 * 3 : kMaxBytes);
  if (shedding_ && !Keeps(*event) && event->type != EventType::kGap) {
    if (gap_from_ == 0) gap_from_ = event->seq;
    gap_to_ = event->seq;
    ++dropped_;
    return;
  }
  CloseGap();
  Append(event);
}

size_t Backlog::Batch(size_t max_events, size_t max_bytes) {
  size_t count = 0;
  for (size_t bytes = 0; count < std::min(max_events, size()); ++count) {
    if (count == events_.size()) CloseGap();
    bytes += events_[count]->json.size();
    if (count > 0 && bytes > max_bytes) break;
  }
  return count;
}

void Backlog::Pop(size_t count) {
  for (; count > 0; --count) {
    BytesOf(*events_.front()) -= events_.front()->json.size();
    events_.pop_front();
  }
}

void Backlog::Export(Encoder& out) {
  CloseGap();
  EncodeEvents(events_, out);
}

void Backlog::Import(Decoder& in) {
  DecodeEvents(in, [this](EventPtr event) { Append(std::move(event)); });
}

void Backlog::Append(EventPtr event) {
  BytesOf(*event) += event->json.size();
  events_.push_back(std::move(event));
}

void Backlog::CloseGap() {
  if (gap_from_ != 0) Append(format_.Gap(std::exchange(gap_from_, 0), gap_to_));
}

}  // namespace idlegate
