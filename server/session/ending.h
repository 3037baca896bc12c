// How a session ends, and which side is named as the reason.
#pragma once

#include <string>

#include "server/session/step.h"

namespace idlegate {

struct Ending {
  enum class By : uint8_t {
    kGateway,   // A verdict: farewells are sent, and `timeouts.linger` bounds the rest.
    kPeer,      // What was read is delivered, for as long as its reader takes it.
    kReset,     // Likewise, and then the other side is reset.
    kUncounted  // As kGateway, for a probe or a refusal that the metrics have counted already.
  };

  [[nodiscard]] bool is_verdict() const { return by == By::kGateway || by == By::kUncounted; }

  CloseReason reason;
  By by = By::kGateway;
  std::string cause = {};  // For the log and the event.
  Fault fault = Fault::kNone;
  bool drains_client = false;  // The client has gone, and its unread bytes are still relayed.
  Rejection rejection = {};
};

// The side that finished first, or the client if neither has.
[[nodiscard]] CloseReason FirstToFinishReason(const Step& step);
// The ending for a side whose stream ends now. The other side is named instead if it had finished
// before, even behind bytes that are still unread.
[[nodiscard]] Ending EndingByPeer(const Step& step, Side from, StreamEnd how);

}  // namespace idlegate
