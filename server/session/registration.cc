#include "server/session/registration.h"

#include <algorithm>

#include "server/net/assert.h"

namespace idlegate {

void Registration::Identify(Step& step, Identity identity) {
  IDLEGATE_ASSERT(!open());
  if (identity.text() != state_.identity.text()) DropClaim(step);
  state_.identity = std::move(identity);
}

void Registration::Claim(Step& step) {
  IDLEGATE_ASSERT(named() && !open());
  state_.status = Status::kClaimed;
  step.host.Claim();
}

void Registration::DropClaim(Step& step) {
  if (state_.status != Status::kClaimed) return;
  state_.status = Status::kUnreported;
  step.host.DropClaim();
}

bool Registration::AwaitsUpstream(const Step& step) const {
  return step.config.relayed() && named() && !step.state.upstream().connected();
}

void Registration::Open(Step& step, TimePoint named_at) {
  IDLEGATE_ASSERT(step.state.running());
  if (!AwaitsUpstream(step)) ReportOpen(step, named_at);
}

void Registration::ReportOpen(Step& step, TimePoint named_at) {
  if (open()) return;
  state_.status = Status::kOpen;
  step.host.ReportOpen(!AwaitsUpstream(step) && !state_.departure,
                       step.now - std::min(named_at, step.now));
}

void Registration::ClientLeft(Step& step, CloseReason reason) {
  // One that still waits for its upstream must not keep its next attempt out.
  if (!open()) return DropClaim(step);
  if (!named() || state_.departure) return;
  state_.departure = reason;
  step.host.ReportClientFinished(reason);
}

void Registration::End(Step& step, const Ending& ending, Phase was, bool client_spoke,
                       TimePoint named_at) {
  DropClaim(step);
  if (ending.by == Ending::By::kUncounted) return;
  const bool ran = was == Phase::kRunning;
  const bool client_left =
      ending.reason == CloseReason::kClientClosed || ending.reason == CloseReason::kClientReset ||
      ending.reason == CloseReason::kClientUnreachable || step.state.client_finished_first();
  if (client_left && !open() && !client_spoke && !(ran && named())) return step.host.ReportProbe();
  if (was >= Phase::kAnswer && step.protocol.IsRequest(step.framing) && !ending.is_verdict())
    return;
  if (!ran) return step.host.ReportFailedHandshake(ending.reason, ending.cause);

  ReportOpen(step, named_at);
  const CloseReason reason = state_.departure.value_or(ending.reason);
  if (reason == ending.reason || ending.by != Ending::By::kGateway) {
    return step.host.ReportClose(reason, ending.cause);
  }
  step.host.ReportClose(reason, "the rest ended as " + std::string(Name(ending.reason)) +
                                    (ending.cause.empty() ? "" : ": " + ending.cause));
}

}  // namespace idlegate
