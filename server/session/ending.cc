#include "server/session/ending.h"

namespace idlegate {
namespace {

CloseReason ReasonFor(Side from, StreamEnd how) {
  const bool client = from == Side::kClient;
  if (how == StreamEnd::kReset) {
    return client ? CloseReason::kClientReset : CloseReason::kUpstreamReset;
  }
  if (how == StreamEnd::kUnreachable) {
    return client ? CloseReason::kClientUnreachable : CloseReason::kUpstreamUnreachable;
  }
  return client ? CloseReason::kClientClosed : CloseReason::kUpstreamClosed;
}

CloseReason FirstReason(const Step& step, Side from, StreamEnd how) {
  const Lifecycle& state = step.state;
  if (how == StreamEnd::kGarbled) return CloseReason::kProtocolError;
  if (state.half_closed()) {
    // The upstream's end had been seen behind its unread bytes, and has only now been read.
    const bool upstream_first =
        from == Side::kUpstream && !state.client_finished_first() && !state.client().end_announced;
    return upstream_first ? ReasonFor(from, how) : FirstToFinishReason(step);
  }
  const Side other = Other(from);
  // A reset ends the other side's pause, since the output that waited for this side is dropped.
  const bool second = (how != StreamEnd::kClean || state[other].paused()) &&
                      step.host.HungUp(other) == StreamEnd::kClean;
  return second ? ReasonFor(other, StreamEnd::kClean) : ReasonFor(from, how);
}

}  // namespace

CloseReason FirstToFinishReason(const Step& step) {
  const Lifecycle& state = step.state;
  if (!state.half_closed() || state.client_finished_first()) return CloseReason::kClientClosed;
  const bool unread = !state.upstream().ended() && !state.client().end_announced;
  const std::optional<StreamEnd> how = unread ? step.host.HungUp(Side::kUpstream) : std::nullopt;
  return ReasonFor(Side::kUpstream, how.value_or(StreamEnd::kClean));
}

Ending EndingByPeer(const Step& step, Side from, StreamEnd how) {
  return {FirstReason(step, from, how),
          how == StreamEnd::kClean ? Ending::By::kPeer : Ending::By::kReset};
}

}  // namespace idlegate
