// A run of events in the handoff state.
#pragma once

#include "server/events/codec.h"
#include "server/events/event.h"

namespace idlegate {

template <typename Events>
void EncodeEvents(const Events& events, Encoder& out) {
  out.Number(events.size());
  for (const EventPtr& event : events) {
    out.Choice(event->type).Number(event->seq).Text(event->json);
  }
}

template <typename Take>
void DecodeEvents(Decoder& in, const Take& take) {
  for (uint64_t left = in.Number(); left > 0; --left) {
    take(std::make_shared<const Event>(
        Event{in.Choice(EventType::kGap), in.Number(), std::string(in.Text())}));
  }
}

}  // namespace idlegate
