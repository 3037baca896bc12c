#include "server/session/hang_up.h"

#include "server/session/lifecycle.h"

namespace idlegate::hang_up {
namespace {

using By = lifecycle::Ending::By;

lifecycle::Ending EndingFor(const Step& step, StreamEnd how) {
  return {lifecycle::FirstReason(step, Side::kClient, how),
          how == StreamEnd::kClean ? By::kPeer : By::kReset};
}

// Its bytes are still relayed, but it gives way to any later attempt. One that only greeted is
// never online.
void StepAside(Step& step, CloseReason reason) {
  Session& session = step.session;
  SessionExtra& extra = *session.extra;
  if (std::exchange(extra.named_at, session.accepted.time()) != kNever) return;
  if (session.phase == Phase::kAnswer) lifecycle::DropClaim(step);
  if (!session.client_data.set() && !session.upstream().told_last) extra.departure = reason;
}

// A client that has given up must not go on to take the place of its next attempt.
bool WhileWaiting(Step& step) {
  const Session& session = step.session;
  const std::optional<StreamEnd> how = step.host.HungUp(Side::kClient);
  if (!how || session.unfinished_bytes() != 0 || step.host.Unread(Side::kClient) != 0) return false;
  // A client that sends no greeting may finish first and wait for the upstream to speak.
  if (!step.traits.greets && !session.client().gone) return false;
  if (session.dialled && step.traits.talks_before_answer) {
    const bool passed_on = session.phase == Phase::kAnswer && session.upstream().connected;
    if (passed_on || session.client_data.set()) {
      StepAside(step, EndingFor(step, *how).reason);
      return false;
    }
  }
  lifecycle::Close(step, EndingFor(step, *how));
  return true;
}

void TellPresence(Step& step, CloseReason reason) {
  Session& session = step.session;
  // One that still waits for its upstream must not keep its next attempt out.
  if (!session.opened) return lifecycle::DropClaim(step);
  if (session.identity.empty() || session.Extra().departure) return;
  session.extra->departure = reason;
  step.host.ReportClientFinished(reason);
}

bool WhileRunning(Step& step) {
  const Session& session = step.session;
  const Link& client = session.client();
  if (client.finished || session.upstream().told_last) {
    TellPresence(step, lifecycle::PeersReason(step, CloseReason::kClientClosed));
  }
  const std::optional<StreamEnd> how =
      client.paused ? step.host.HungUp(Side::kClient) : std::nullopt;
  if (!how) return false;
  lifecycle::Ending ending = EndingFor(step, *how);
  // After a FIN it may still be reading, and messages must be published before their close.
  if (!client.gone || !step.config.relayed()) {
    TellPresence(step, ending.reason);
    return false;
  }
  ending.drains_client = true;
  lifecycle::Close(step, ending);
  return true;
}

}  // namespace

bool Notice(Step& step) {
  const Phase phase = step.session.phase;
  if (phase == Phase::kRunning) return WhileRunning(step);
  const bool waiting =
      phase == Phase::kAuthorizing || phase == Phase::kClaiming || phase == Phase::kAnswer;
  return waiting && WhileWaiting(step);
}

}  // namespace idlegate::hang_up
