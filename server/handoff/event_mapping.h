// The event hub's history and state as bytes, for Offer::history and State::events.
#pragma once

#include <string>
#include <string_view>

#include "server/handoff/messages.h"
#include "server/hub/event_state.h"

namespace idlegate::handoff {

std::string EncodeHistory(LogImage history);
std::string EncodeEvents(EventState state);

// Joins the history, which goes ahead while sessions still run, with the state that follows it.
// Each call throws std::runtime_error.
class EventsDecoder {
 public:
  // `version` is the Offer's, and `history` may be empty.
  EventsDecoder(uint32_t version, std::string history);

  // The id of the directory that has the log, if one does.
  [[nodiscard]] const std::string& directory() const { return history_.directory; }
  EventState Decode(std::string_view events, const EventFormat& format) const;

 private:
  uint32_t version_;
  LogImage history_;
  std::string earlier_history_;  // An earlier format's is converted together with the state.
};

}  // namespace idlegate::handoff
