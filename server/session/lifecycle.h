// How a session begins and ends. Close() is the one way out, and reports it.
#pragma once

#include <string_view>

#include "server/session/step.h"

namespace idlegate::lifecycle {

// The first of these that happens makes a connection a session and dials its upstream: the client
// speaks, or has stayed this long.
inline constexpr Duration kProbeTime = std::chrono::seconds(1);

// Does nothing for a named client until its upstream is connected.
void Open(Step& step);
// Gives up the identity that was claimed for a session that has not opened, if there is one.
void DropClaim(Step& step);
void Dial(Step& step);
// Both of the above, as far as they are still to do.
void Arrive(Step& step);

// Notes who was first, before `side` is marked as having finished.
void Finishing(Step& step, Side side);
[[nodiscard]] CloseReason ReasonFor(Side from, StreamEnd how);
// The reason for `from`'s end, unless the other side had finished, perhaps behind unread bytes.
[[nodiscard]] CloseReason FirstReason(const Step& step, Side from, StreamEnd how);
// The reason for an end that the peers made, with `otherwise` if neither had finished before.
[[nodiscard]] CloseReason PeersReason(const Step& step, CloseReason otherwise);

struct Ending {
  enum class By : uint8_t {
    kGateway,  // A verdict: farewells are sent, and `timeouts.linger` bounds the rest.
    kPeer,     // What was read is delivered, for as long as its reader takes it.
    kReset,    // Likewise, and then the other side is reset.
    kSilence,  // As kGateway, for a connection that was counted already.
  };

  CloseReason reason;
  By by = By::kGateway;
  std::string_view cause = {};  // For the log and the event.
  Fault fault = Fault::kNone;
  bool drains_client = false;  // It has gone, and its unread bytes are still to be relayed.
};
void Close(Step& step, const Ending& ending);
// The frame that the farewell waited for has ended.
void FinishFarewell(Step& step);

// After a step's output is flushed: passes FINs on, and frees sockets that are done.
void Settle(Step& step);
// Frees both sockets now.
void Abandon(Step& step);

}  // namespace idlegate::lifecycle
