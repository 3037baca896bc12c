#include "server/session/teardown.h"

#include <algorithm>
#include <utility>

namespace idlegate {
namespace {

using std::chrono::milliseconds;

// A peer that writes to a closed socket is reset, and some hosts then drop what it has not read.
// So after last words it gets a moment to hang up first.
constexpr Duration kCourtesy = milliseconds(200);

}  // namespace

void Teardown::Begin(Step& step, const Ending& ending) {
  const Phase phase = lifecycle_.phase();
  const bool verdict = ending.is_verdict();
  state_.reason = ending.reason;
  state_.fault = ending.fault;
  state_.began = step.now;
  state_.linger_until = verdict ? After(step.now, step.timing.linger) : kNever;

  if (phase == Phase::kAuthorizing || phase == Phase::kClaiming || phase == Phase::kAnswer) {
    std::string refusal;
    step.protocol.Refuse(step.framing, ending.reason, ending.rejection, refusal);
    SayLast(step, Side::kClient, refusal);
  } else if (phase == Phase::kRunning && verdict) {
    state_.owes_farewell = FarewellCanWait(step);
    if (!state_.owes_farewell) TakeLeave(step, Side::kClient);
    TakeLeave(step, Side::kUpstream);
  }
  for (const Side side : kSides) {
    const Endpoint& endpoint = lifecycle_[side];
    Exit& exit = state_.exits[side];
    if (ending.by == Ending::By::kReset) {
      exit.reset = endpoint.sending == Sending::kOpen && !endpoint.end_announced;
    }
    // A response that is cut short may have no length by which the client could tell.
    if (phase == Phase::kRefusing && verdict && side == Side::kClient) exit.reset = true;
    if (endpoint.end_announced || !verdict) exit.not_before = step.now + kCourtesy;
    // A client that is answered early goes on sending its request's body before it reads.
    if (side == Side::kClient && step.protocol.IsRequest(step.framing)) {
      exit.not_before = After(step.now, std::min(step.timing.linger, Timeouts().linger));
    }
    const bool more_to_come = side == Side::kClient ? state_.owes_farewell : ending.drains_client;
    if (!more_to_come) lifecycle_.Seal(side);
  }
  relay_.Flush(step, liveness_);
  relay_.DropUnfinishedMessage();
  lifecycle_.Enter(Phase::kClosing);

  // A greeting that came late could make the upstream drop the client's next connection.
  if (phase == Phase::kAnswer && !lifecycle_.upstream().connected() &&
      (verdict || !liveness_.state().client_data.set())) {
    Release(step, Side::kUpstream, true);
  }
  // A client that has just been found to take nothing is not waited for again.
  if (ending.reason == CloseReason::kWriteTimeout) {
    state_.owes_farewell = false;
    Release(step, Side::kClient, true);
  }
}

std::string Teardown::Farewell(const Step& step, Side to, Boundary at) const {
  std::string words;
  if (lifecycle_[to].takes_gateway_frames()) {
    step.protocol.Farewell(step.framing, to, at, state_.reason, state_.fault, words);
  }
  return words;
}

// The client is in the middle of a frame, and the upstream can be expected to finish it.
bool Teardown::FarewellCanWait(const Step& step) const {
  return relay_.boundary(Side::kClient) == Boundary::kMidFrame &&
         lifecycle_.upstream().attached() && !lifecycle_.upstream().ended() &&
         state_.reason != CloseReason::kProtocolError &&
         state_.reason != CloseReason::kUpstreamStalled &&
         !Farewell(step, Side::kClient, Boundary::kMessage).empty();
}

void Teardown::SayLast(Step& step, Side to, std::string_view words) {
  if (words.empty()) return;
  step.Write(to, words);
  lifecycle_.AnnounceEnd(to);
}

// Ends the stream to one side after a verdict.
void Teardown::TakeLeave(Step& step, Side to) {
  const Endpoint& endpoint = lifecycle_[to];
  if (endpoint.sending != Sending::kOpen) return;
  const bool client = to == Side::kClient;
  const bool mid_frame = relay_.boundary(to) == Boundary::kMidFrame;
  if (!mid_frame) SayLast(step, to, Farewell(step, to, relay_.boundary(to)));
  const bool cut_short = (mid_frame && !(client && step.traits.opaque_upstream)) ||
                         (step.config.relayed() && step.host.InputWaiting(Other(to)));
  // Only a reset tells a client that messages which TCP has acknowledged were never taken.
  const bool messages_lost =
      client && step.config.messages == Messages::kEvent &&
      (endpoint.awaits_room() || (step.host.Unread(to) != 0 && state_.fault == Fault::kNone));
  state_.exits[to].reset = messages_lost || (cut_short && !endpoint.end_announced);
  lifecycle_.Seal(to);
}

bool Teardown::Relays(Side from) const {
  return from == Side::kUpstream ? state_.owes_farewell : lifecycle_.upstream().writable();
}

void Teardown::SendOwedFarewell(Step& step) {
  if (!std::exchange(state_.owes_farewell, false)) return;
  TakeLeave(step, Side::kClient);
  state_.exits[Side::kClient].not_before = step.now + kCourtesy;
}

void Teardown::FrameAdvanced(Step& step) {
  if (relay_.boundary(Side::kClient) != Boundary::kMidFrame) SendOwedFarewell(step);
}

void Teardown::StreamEnded(Step& step, Side from) {
  if (from == Side::kUpstream) return SendOwedFarewell(step);
  if (!Relays(from)) return;
  lifecycle_.Seal(Side::kUpstream);
  // The client's last frame announced its end, so its stream is whole after all.
  if (lifecycle_.upstream().end_announced) state_.exits[Side::kUpstream].reset = false;
}

void Teardown::StopRelaying(Step& step) {
  SendOwedFarewell(step);
  lifecycle_.Seal(Side::kUpstream);
}

void Teardown::Settle(Step& step) {
  const bool draining = Relays(Side::kClient);
  for (const Side side : kSides) SettleSide(step, side);
  // Releasing the upstream ends the draining, for which alone the client was kept.
  if (draining) SettleSide(step, Side::kClient);
  if (step.now >= state_.linger_until) Abandon(step);
  ScheduleCheck(step.now);
}

void Teardown::SettleSide(Step& step, Side side) {
  const Endpoint& endpoint = lifecycle_[side];
  Exit& exit = state_.exits[side];
  const bool draining = Relays(Side::kClient);
  if (!endpoint.attached() || (side == Side::kClient && draining)) return;
  if (endpoint.broken()) return Release(step, side, false);
  if (!exit.reset && lifecycle_.Finish(side)) step.host.Finish(side);
  if (state_.owes_farewell) return;

  const bool buffered = step.host.Buffered(side) != 0;
  // Nothing more can come from it to provoke a reset, so the kernel may deliver the rest alone.
  if (endpoint.ended() && !exit.reset && !buffered && !draining) return Release(step, side, false);
  if (endpoint.connected() && (buffered || unacknowledged(side)) &&
      liveness_.SampleOutput(step, side).window_closed) {
    // A slow reader needs time to empty its own buffer after the last acknowledgement.
    exit.not_before =
        After(step.now, step.timing.linger != kOff ? step.timing.linger : Timeouts().linger);
  }
  const bool delivered = !buffered && !unacknowledged(side) && !draining;
  if (delivered && (exit.reset || step.now >= exit.not_before)) {
    Release(step, side, exit.reset);
  } else if (step.now >= liveness_.WriteDeadline(step, side)) {
    Release(step, side, true);
  }
}

// Acknowledgements raise no event, so they are polled for, soon at first and then less often.
void Teardown::ScheduleCheck(TimePoint now) {
  TimePoint next = kNever;
  for (const Side side : kSides) {
    if (unacknowledged(side)) {
      const Duration pause = (now - state_.began.time()) / 2;
      next = std::min(next, now + std::clamp<Duration>(pause, milliseconds(1), milliseconds(250)));
    } else if (lifecycle_[side].attached() && state_.exits[side].not_before > now) {
      next = std::min(next, state_.exits[side].not_before);
    }
  }
  state_.next_check = next;
}

void Teardown::Abandon(Step& step) {
  for (const Side side : kSides) {
    if (!lifecycle_[side].attached()) continue;
    const bool undelivered =
        step.host.Buffered(side) != 0 ||
        (unacknowledged(side) && liveness_.SampleOutput(step, side).waiting != 0);
    Release(step, side, undelivered || state_.exits[side].reset || lifecycle_[side].writable());
  }
  state_.owes_farewell = false;
}

void Teardown::Release(Step& step, Side side, bool reset) {
  if (!lifecycle_[side].attached()) return;
  step.host.Release(side, reset);
  lifecycle_.Release(side);
  liveness_.ForgetOutput(side);
}

}  // namespace idlegate
