#include "server/session/lifecycle.h"

#include <algorithm>
#include <utility>

#include "server/session/output.h"
#include "server/session/output_watch.h"

namespace idlegate::lifecycle {
namespace {

using std::chrono::milliseconds;
using By = Ending::By;

// A peer that writes to a closed socket is reset, and some hosts then drop what it has not read.
// So after last words it gets a moment to hang up first.
constexpr Duration kCourtesy = milliseconds(200);

bool ClientLeft(CloseReason reason) {
  return reason == CloseReason::kClientClosed || reason == CloseReason::kClientReset ||
         reason == CloseReason::kClientUnreachable;
}

// A named client counts as present, and may replace another, only once it has an upstream.
bool AwaitsUpstream(const Step& step) {
  const Session& session = step.session;
  return step.config.relayed() && !session.identity.empty() && !session.upstream().connected;
}

void ReportOpen(Step& step) {
  Session& session = step.session;
  if (session.opened) return;
  session.opened = true;
  const TimePoint named_at =
      session.extra ? std::exchange(session.extra->named_at, kNever) : kNever;
  const bool gave_up = session.extra && session.extra->departure;
  step.host.ReportOpen(!AwaitsUpstream(step) && !gave_up, step.now - std::min(named_at, step.now));
}

void ReportClose(Step& step, const Ending& ending) {
  ReportOpen(step);
  const CloseReason reason = step.session.extra->departure.value_or(ending.reason);
  if (reason == ending.reason || ending.by != By::kGateway) {
    return step.host.ReportClose(reason, ending.cause);
  }
  step.host.ReportClose(reason, "the rest ended as " + std::string(Name(ending.reason)));
}

void Report(Step& step, const Ending& ending) {
  Session& session = step.session;
  DropClaim(step);
  if (ending.by == By::kSilence) return;
  const bool running = session.phase == Phase::kRunning;
  const bool known = session.opened || session.spoke || (running && !session.identity.empty());
  if (!known && (ClientLeft(ending.reason) || session.client_finished_first)) {
    step.host.ReportProbe();
  } else if (running) {
    ReportClose(step, ending);
  } else {
    step.host.ReportFailedHandshake(ending.reason, ending.cause);
  }
}

std::string FarewellTo(const Step& step, Side to, Boundary at) {
  const SessionExtra& extra = *step.session.extra;
  std::string words;
  if (output::Accepts(step, to)) {
    step.protocol.Farewell(step.session.framing, to, at, extra.close_reason, extra.fault, words);
  }
  return words;
}

void SayLast(Step& step, Side to, std::string_view words) {
  if (words.empty()) return;
  output::Write(step, to, words);
  step.session.links[to].told_last = true;
}

// Ends the stream to one side after a verdict. One that is cut short must not look whole.
void TakeLeave(Step& step, Side to) {
  Session& session = step.session;
  Link& link = session.links[to];
  if (link.sealed) return;
  const bool mid_frame = link.boundary == Boundary::kMidFrame;
  if (!mid_frame) SayLast(step, to, FarewellTo(step, to, link.boundary));
  const bool framed = to == Side::kUpstream || !step.traits.opaque_upstream;
  const bool unread = step.config.relayed() && step.host.InputWaiting(Other(to));
  // No farewell tells a client that messages which its host saw acknowledged were never taken.
  const bool messages_lost =
      to == Side::kClient && step.config.messages == Messages::kEvent &&
      (session.awaits_room || (step.host.Unread(to) != 0 && session.extra->fault == Fault::kNone));
  session.extra->sides[to].cut =
      messages_lost || (!link.told_last && ((mid_frame && framed) || unread));
  link.sealed = true;
}

bool FarewellCanWait(const Step& step, CloseReason reason) {
  const Session& session = step.session;
  return session.client().boundary == Boundary::kMidFrame && session.upstream().attached &&
         !session.upstream().finished && reason != CloseReason::kProtocolError &&
         reason != CloseReason::kUpstreamStalled &&
         !FarewellTo(step, Side::kClient, Boundary::kMessage).empty();
}

void Release(Step& step, Side side, bool reset) {
  Link& link = step.session.links[side];
  if (!link.attached) return;
  step.host.Release(side, reset);
  link.attached = link.connected = link.unconfirmed = false;
  step.session.extra->sides[side].watch = {};
}

void SendFin(Step& step, Side to) {
  Link& link = step.session.links[to];
  if (!link.attached || !link.sealed || link.fin_sent || link.gone) return;
  link.fin_sent = true;
  step.host.Finish(to);
}

void SettleClosing(Step& step, Side side) {
  Session& session = step.session;
  const Link& link = session.links[side];
  SessionExtra::Side& state = session.extra->sides[side];
  if (!link.attached) return;
  const bool draining = session.Relays(Side::kClient);
  if (side == Side::kClient && draining) return;
  if (link.gone) return Release(step, side, false);
  if (!state.cut) SendFin(step, side);
  if (session.owes_farewell) return;

  const bool buffered = step.host.Buffered(side) != 0;
  // Nothing more can come from it, so the kernel may deliver the rest alone.
  if (link.finished && !state.cut && !buffered && !draining) return Release(step, side, false);
  if (link.connected && (buffered || link.unconfirmed)) {
    if (output_watch::Take(step, side).window_closed) {
      const Duration linger = step.timing.linger != kOff ? step.timing.linger : Timeouts().linger;
      state.release_after = After(step.now, linger);
    }
  }
  const bool delivered = !buffered && !link.unconfirmed && !draining;
  if (delivered && (state.cut || step.now >= state.release_after)) {
    return Release(step, side, state.cut);
  }
  const OutputWatch* watch = output_watch::Waiting(session, side);
  if (watch == nullptr) return;
  const TimePoint deadline =
      side == Side::kClient ? output_watch::ClientDeadline(step, *watch, session.client_data.time())
                            : After(watch->progress_at, step.timing.write);
  if (step.now >= deadline) Release(step, side, true);
}

// Acknowledgements raise no event, so they are looked for, soon at first and then less often.
void ScheduleClosingCheck(Step& step) {
  Session& session = step.session;
  TimePoint next = kNever;
  for (const Side side : kSides) {
    const Link& link = session.links[side];
    const TimePoint release_after = session.extra->sides[side].release_after;
    if (link.unconfirmed) {
      const Duration closing_for = step.now - session.heard.time();
      next = std::min(next, step.now + std::clamp<Duration>(closing_for / 2, milliseconds(1),
                                                            milliseconds(250)));
    } else if (link.attached && release_after > step.now) {
      next = std::min(next, release_after);
    }
  }
  session.output_check = next;
}

}  // namespace

void Open(Step& step) {
  if (!AwaitsUpstream(step)) ReportOpen(step);
}

void DropClaim(Step& step) {
  const Session& session = step.session;
  if (!session.opened && session.phase > Phase::kAuthorizing && !session.identity.empty() &&
      step.config.identity.duplicates == Duplicates::kRefuse) {
    step.host.DropClaim();
  }
}

void Dial(Step& step) {
  Session& session = step.session;
  if (session.dialled) return;
  session.dialled = true;
  if (!step.config.relayed()) return;
  session.upstream().attached = true;
  step.host.Dial();
}

void Arrive(Step& step) {
  Open(step);
  Dial(step);
}

void Finishing(Step& step, Side side) {
  Session& session = step.session;
  if (session.half_closed()) return;
  // The other side's end may have come first, behind bytes that are still unread.
  const Side other = Other(side);
  const bool second = session.links[other].paused && step.host.HungUp(other).has_value();
  session.client_finished_first = (second ? other : side) == Side::kClient;
  session.data = step.now;
}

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

CloseReason PeersReason(const Step& step, CloseReason otherwise) {
  const Session& session = step.session;
  if (!session.half_closed()) return otherwise;
  if (session.client_finished_first) return CloseReason::kClientClosed;
  const bool unread = !session.upstream().finished && !session.client().told_last;
  const std::optional<StreamEnd> how = unread ? step.host.HungUp(Side::kUpstream) : std::nullopt;
  return ReasonFor(Side::kUpstream, how.value_or(StreamEnd::kClean));
}

CloseReason FirstReason(const Step& step, Side from, StreamEnd how) {
  const Session& session = step.session;
  // The upstream's end was seen behind its unread bytes, before the client's, and is read only now.
  if (from == Side::kUpstream && session.half_closed() && !session.client_finished_first &&
      !session.client().told_last) {
    return ReasonFor(from, how);
  }
  const Side other = Other(from);
  // A reset ends the other side's pause, since what waited for this side is dropped.
  const bool second = (how != StreamEnd::kClean || session.links[other].paused) &&
                      step.host.HungUp(other) == StreamEnd::kClean;
  return PeersReason(step, second ? ReasonFor(other, StreamEnd::kClean) : ReasonFor(from, how));
}

void Close(Step& step, const Ending& ending) {
  Session& session = step.session;
  if (session.phase == Phase::kClosing) return;
  SessionExtra& extra = session.Extra();
  extra.close_reason = ending.reason;
  extra.fault = ending.fault;
  const bool verdict = ending.by == By::kGateway || ending.by == By::kSilence;
  if (extra.upstream_asked != kNever && step.protocol.UpstreamAnswersPings(session.framing) &&
      ending.reason != CloseReason::kUpstreamStalled) {
    step.host.WithdrawProbe(extra.upstream_asked);
  }

  if (session.phase == Phase::kAuthorizing || session.phase == Phase::kAnswer ||
      session.phase == Phase::kClaiming) {
    std::string refusal;
    step.protocol.Refuse(session.framing, ending.reason, refusal);
    SayLast(step, Side::kClient, refusal);
  } else if (session.phase == Phase::kRunning && verdict) {
    session.owes_farewell = FarewellCanWait(step, ending.reason);
    if (!session.owes_farewell) TakeLeave(step, Side::kClient);
    TakeLeave(step, Side::kUpstream);
  }
  for (const Side side : kSides) {
    Link& link = session.links[side];
    if (ending.by == By::kReset) extra.sides[side].cut = !link.sealed && !link.told_last;
    if (link.told_last || !verdict) extra.sides[side].release_after = step.now + kCourtesy;
    const bool more_to_come = side == Side::kClient ? session.owes_farewell : ending.drains_client;
    link.sealed = link.sealed || !more_to_come;
  }
  output::Flush(step);
  Report(step, ending);
  // A greeting that came late could make the upstream drop the client's next connection.
  if (session.phase == Phase::kAnswer && !session.upstream().connected &&
      (verdict || !session.client_data.set())) {
    Release(step, Side::kUpstream, true);
  }

  session.client_data = session.heard;
  session.phase = Phase::kClosing;
  session.heard = step.now;
  extra.close_at = verdict ? After(step.now, step.timing.linger) : kNever;
  extra.opening.reset();
  std::string().swap(extra.message);
  // A side that has just been found to take nothing is not waited for again.
  if (ending.reason == CloseReason::kWriteTimeout) {
    session.owes_farewell = false;
    Release(step, Side::kClient, true);
  }
}

void FinishFarewell(Step& step) {
  step.session.owes_farewell = false;
  TakeLeave(step, Side::kClient);
  step.session.extra->sides[Side::kClient].release_after = step.now + kCourtesy;
}

void Settle(Step& step) {
  Session& session = step.session;
  if (session.phase != Phase::kClosing) {
    if (!session.half_closed()) return;
    const auto done = [&](Side side) {
      return session.links[side].finished && step.host.Buffered(side) == 0;
    };
    for (const Side side : kSides) SendFin(step, side);
    if (!done(Side::kClient) || !done(Side::kUpstream)) return;
    Close(step, {PeersReason(step, CloseReason::kClientClosed), By::kPeer});
  }
  const bool draining = session.Relays(Side::kClient);
  for (const Side side : kSides) SettleClosing(step, side);
  if (draining) SettleClosing(step, Side::kClient);
  if (step.now >= session.extra->close_at) Abandon(step);
  ScheduleClosingCheck(step);
}

void Abandon(Step& step) {
  Session& session = step.session;
  for (const Side side : kSides) {
    const Link& link = session.links[side];
    if (!link.attached) continue;
    const bool undelivered = step.host.Buffered(side) != 0 ||
                             (link.unconfirmed && output_watch::Take(step, side).waiting != 0);
    Release(step, side, undelivered || session.extra->sides[side].cut || !link.sealed);
  }
  session.owes_farewell = false;
}

}  // namespace idlegate::lifecycle
