#include "server/session/reconnection.h"

#include <algorithm>
#include <utility>

#include "server/net/assert.h"

namespace idlegate {
namespace {

using namespace std::chrono_literals;
using By = Ending::By;

// How long a planned move waits for the reply to a request that is in flight.
constexpr Duration kReplyPatience = 3s;
// How long it waits for the end of a message that the client has begun.
constexpr Duration kMessagePatience = 5s;
// How long an upstream that has been told of a move may take to end its own stream.
constexpr Duration kLeavePatience = 5s;
// How long the host of one that has ended may take to acknowledge or refuse what is in flight.
constexpr Duration kPartPatience = 1s;
// TLS 1.3 refuses the gateway's certificate after the handshake, and drops what was sent since.
constexpr Duration kCertificateVerdict = 50ms;
constexpr Duration kTrial = 5s;
// For what raises no event.
constexpr Duration kPoll = 50ms;

}  // namespace

std::string_view Reconnection::BrokenInvariant() const {
  if (withheld() != (state_.outage && !In(Stage::kResumed)))
    return "a client is held with no outage";
  if (withheld()) {
    const Link link = In(Stage::kDialling) ? Link::kDialling
                      : In(Stage::kJudging) || In(Stage::kResting) || In(Stage::kQueued)
                          ? Link::kNone
                          : Link::kConnected;
    if (lifecycle_.upstream().link != link) return "an outage and its upstream disagree";
    if (outage().login_sent > replay().login().size())
      return "more of a login was sent than is kept";
  }
  return replay().BrokenInvariant();
}

void Reconnection::Enter(const Step& step, Stage stage) {
  outage().stage = stage;
  outage().since = step.now;
}

TimePoint Reconnection::GiveUpAt(const Step& step) const {
  const Duration within = step.timing.reconnect_within;
  if (within == kOff || outage().lost_at == kNever) return outage().lost_at;
  // Clients that lost their upstream together must not all come back together.
  const Duration spread = std::min<Duration>(within / 2, 10s);
  return outage().lost_at + within + std::chrono::duration_cast<Duration>(spread * step.share());
}

TimePoint Reconnection::StageDeadline(const Step& step) const {
  const Outage& now = outage();
  switch (now.stage) {
    case Stage::kLeaving:
      // It is cut off between two messages, or inside one if it stalls there.
      if (relay_.boundary(Side::kClient) == Boundary::kMessage) return now.since + kLeavePatience;
      return After(std::max(now.since, liveness_.state().data.time()), step.timing.upstream);
    case Stage::kParting:
      return step.now + std::clamp<Duration>(step.now - now.since, 1ms, kPoll);
    case Stage::kJudging:
      return step.now + kPoll;
    case Stage::kResting:
      return std::min(now.since + 100ms * (1 << std::min<int>(now.attempts, 5)), GiveUpAt(step));
    case Stage::kQueued:
      return GiveUpAt(step) > step.now ? GiveUpAt(step) : step.now + 1s;
    case Stage::kDialling:
      return kNever;
    case Stage::kLoggingIn:
      if (AwaitsCertificateVerdict(step)) return now.since + kCertificateVerdict;
      [[fallthrough]];
    case Stage::kGreeting:
      return After(now.since, step.timing.upstream);
    case Stage::kResumed:
      break;
  }
  return now.since + kTrial;
}

TimePoint Reconnection::NextDeadline(const Step& step) const {
  const TimePoint next = state_.outage ? StageDeadline(step) : kNever;
  return lifecycle_.upstream().connected() ? std::min(next, replay().PruneDeadline()) : next;
}

// From here on the client's frames are held.
void Reconnection::Withhold(Step& step, CloseReason reason) {
  if (withheld()) return;
  relay_.Flush(step, liveness_);
  lifecycle_.Withhold(true);
  liveness_.StopAskingUpstream(step);
  const bool planned = reason == CloseReason::kUpstreamDrained;
  // A backend that fails each session again at once must not keep its clients held for ever.
  const Outage earlier = state_.outage && !planned ? outage() : Outage();
  const bool suspect =
      !planned &&
      (state_.outage || (step.now < state_.on_trial_until && state_.on_trial_until != kNever));
  state_.outage.Get() = {.began = step.now,
                         .lost_at = earlier.lost_at,
                         .from = step.backends.address(),
                         .reason = reason,
                         .attempts = earlier.attempts,
                         .mass_ends = earlier.mass_ends,
                         .suspect = suspect,
                         .login_before = replay().login().size()};
  if (!suspect) static_cast<void>(replay().TakeSwallowed());
}

// Leaving the old upstream.

// No request seems to be in flight. The longer the move has waited, the less it asks for.
bool Reconnection::IsQuiet(const Step& step, TimePoint due) const {
  if (relay_.boundary(Side::kUpstream) != Boundary::kMessage) {
    return step.now >= due + kMessagePatience && replay().KeepsUnfinishedMessage(step);
  }
  if (step.now >= due + kReplyPatience) return true;
  if (relay_.boundary(Side::kClient) != Boundary::kMessage) return false;
  const Liveness::State& clocks = liveness_.state();
  if (replay().state().awaits_reply) return step.now >= clocks.client_data.Plus(kReplyPatience);
  return step.now >= std::min(clocks.data.Plus(100ms), due + kReplyPatience / 2);
}

void Reconnection::MoveIfDue(Step& step) {
  const TimePoint due = liveness_.waits().leave_at;
  replay().StopAtBoundaries(step.now >= due);
  if (step.now < due || !lifecycle_.upstream().writable() || !IsQuiet(step, due)) return;
  const Backends::Standing standing = step.backends.standing();
  if (standing == Backends::Standing::kInService) return liveness_.LeaveAt(kNever);
  // A reload that names only upstreams which do not work must not empty the one that does.
  if (standing == Backends::Standing::kRemoved && !step.backends.AnyProven())
    return liveness_.LeaveAt(step.now + 500ms);
  const Backends::Turn turn = step.backends.TakeTurn();
  if (turn == Backends::Turn::kNotYet) return;
  Withhold(step, CloseReason::kUpstreamDrained);
  if (turn == Backends::Turn::kGranted) outage().turn_taken_at = step.now;
  Enter(step, Stage::kLeaving);
  SayGoodbye(step);
}

void Reconnection::SayGoodbye(Step& step) {
  if (lifecycle_.upstream().sending != Sending::kOpen ||
      relay_.boundary(Side::kUpstream) == Boundary::kMidFrame)
    return;
  std::string words;
  step.protocol.Farewell(step.framing, Side::kUpstream, Boundary::kFrame, CloseReason::kShutdown,
                         Fault::kNone, words);
  Write(step, words);
  lifecycle_.Seal(Side::kUpstream);
  // Some servers drop what they have yet to send when a FIN follows a Close.
  if (words.empty() && lifecycle_.Finish(Side::kUpstream))
    replay().Written(step, step.host.Finish(Side::kUpstream));
}

void Reconnection::Write(Step& step, std::string_view bytes) {
  if (bytes.empty() || lifecycle_.upstream().sending != Sending::kOpen) return;
  step.output[Side::kUpstream].Refer(bytes);
  step.output[Side::kUpstream].MarkData();
  relay_.Flush(step, liveness_);
}

bool Reconnection::Intercepts(const Step& step, std::string_view frame) const {
  return withheld() || (step.protocol.ReadLast(frame) == LastWord::kGoingAway &&
                        relay_.boundary(Side::kClient) == Boundary::kMessage);
}

Reconnection::Outcome Reconnection::UpstreamSaidLast(Step& step, std::string_view frame) {
  const LastWord word = step.protocol.ReadLast(frame);
  const bool answers_ours = In(Stage::kLeaving);
  if (word == LastWord::kObjection || (word == LastWord::kNormal && !answers_ours) ||
      relay_.boundary(Side::kClient) != Boundary::kMessage) {
    step.Write(Side::kClient, replay().TakeSwallowed());
    step.Write(Side::kClient, frame);
    lifecycle_.AnnounceEnd(Side::kClient);
    return Ending{CloseReason::kUpstreamClosed, By::kPeer};
  }
  if (!answers_ours) {
    CountEnd(step);
    Withhold(step, CloseReason::kUpstreamClosed);
    outage().last_frame[Side::kUpstream] = frame;
    // A server may ignore the frames that cross its Close.
    if (step.now < liveness_.state().client_data.Plus(1s)) outage().clean = false;
    SayGoodbye(step);
  }
  BeginParting(step, StreamEnd::kClean);
  return {};
}

Reconnection::Outcome Reconnection::UpstreamEnded(Step& step, StreamEnd how, CloseReason reason) {
  const bool cut = !relay_.TakeHeld(Side::kUpstream).empty();
  if (how != StreamEnd::kClean) lifecycle_.Break(Side::kUpstream);
  lifecycle_.End(Side::kUpstream);
  if (In(Stage::kParting)) return {};
  if (In(Stage::kGreeting) || FailsLogin(step)) {
    Rejected(step, "it closed before it answered");
    return {};
  }
  const bool as_asked = In(Stage::kLeaving) && how == StreamEnd::kClean;
  if (!In(Stage::kLeaving)) CountEnd(step);
  Withhold(step, reason);
  if (relay_.boundary(Side::kClient) != Boundary::kMessage) {
    return Ending{reason, By::kReset, "its upstream ended inside a frame"};
  }
  // A FIN shows that the backend had read all, and a reply or a pause that it had acted on it.
  const bool acted =
      !replay().state().awaits_reply || step.now >= liveness_.state().client_data.Plus(1s);
  if (cut || how != StreamEnd::kClean || !(as_asked || acted)) outage().clean = false;
  BeginParting(step, how);
  return {};
}

// A ban would look the same, so the upstream that the session came from is judged instead, and in
// the end any other.
bool Reconnection::FailsLogin(const Step& step) const {
  constexpr uint8_t kMostAttempts = 4;
  return In(Stage::kLoggingIn) && replay().LoginUnanswered() &&
         step.backends.address() != outage().from && outage().attempts < kMostAttempts;
}

// One session that is thrown out twice must not look like two that end together.
void Reconnection::CountEnd(Step& step) const {
  const bool counted = state_.outage && outage().ended_by == step.backends.address() &&
                       step.now < outage().began + Backends::kTogether;
  if (!counted) step.backends.Ended();
}

void Reconnection::BeginParting(Step& step, StreamEnd how) {
  Outage& now = outage();
  now.suspect = now.suspect || In(Stage::kLoggingIn);
  now.ended_by = step.backends.address();
  now.end = how;
  relay_.ForgetUpstream(step);
  Enter(step, Stage::kParting);
}

void Reconnection::Part(Step& step) {
  const Undelivered wire = step.host.UndeliveredToUpstream();
  size_t undelivered = replay().FramesAmongLast(wire.unacknowledged);
  const bool broken = lifecycle_.upstream().broken();
  if (undelivered != 0 && !broken && step.now < outage().since + kPartPatience) return;
  const bool reset = step.host.HungUp(Side::kUpstream) == StreamEnd::kReset;
  // What looked like the answer to our Close was its own, and it had not read that far.
  if (reset && outage().reason == CloseReason::kUpstreamDrained) outage().clean = false;
  // A process that dies with unread bytes resets its connection, and its host then never
  // acknowledges the frames that it has just read. Only the last one is sure to be unread.
  if (reset && !wire.retransmitting) {
    const size_t unread =
        std::max(replay().FramesAmongLast(wire.unsent), std::min<size_t>(undelivered, 1));
    if (std::exchange(undelivered, unread) != unread) outage().clean = false;
  }
  const bool whole = replay().TakeBack(step, undelivered);
  if (!whole) outage().clean = false;
  DropUpstream(step, undelivered != 0 || outage().end != StreamEnd::kClean ||
                         (lifecycle_.upstream().sending == Sending::kOpen &&
                          relay_.boundary(Side::kUpstream) != Boundary::kMessage));
  relay_.AnswerPing(step, liveness_, Side::kClient, replay().TakeUnansweredPing());

  Outage& now = outage();
  now.lost_at = std::min(now.lost_at, step.now);
  if (now.suspect) return Enter(step, Stage::kJudging);
  Enter(step, Stage::kQueued);
  const bool has_turn = step.now < After(now.turn_taken_at, 100ms) && now.turn_taken_at != kNever;
  has_turn ? Redial(step) : JoinQueue(step);
}

void Reconnection::DropUpstream(Step& step, bool reset) {
  relay_.DropUpstream(step, liveness_, lifecycle_, reset);
}

// A backend that is up, and has closed this session twice while it keeps others, means it.
Reconnection::Outcome Reconnection::Judge(Step& step) {
  constexpr uint8_t kMostMassEnds = 3;
  Outage& now = outage();
  const Backends::Motive motive = step.backends.MotiveOf(now.ended_by, now.since);
  if (motive == Backends::Motive::kUnknown) return {};
  // A port proxy in front of a backend that restarts takes every login, and answers none.
  const bool unanswered = replay().state().answers_passed != 0 && replay().LoginUnanswered();
  const std::string last_words = replay().TakeSwallowed() + now.last_frame[Side::kUpstream];
  if (motive == Backends::Motive::kWentDown ||
      (motive == Backends::Motive::kEndedAll && (unanswered || ++now.mass_ends < kMostMassEnds))) {
    now.last_frame[Side::kUpstream].clear();
    Rest(step);
    return {};
  }
  step.Write(Side::kClient, last_words);
  if (!now.last_frame[Side::kUpstream].empty()) lifecycle_.AnnounceEnd(Side::kClient);
  const bool clean = now.end == StreamEnd::kClean;
  return Ending{clean ? CloseReason::kUpstreamClosed : CloseReason::kUpstreamReset,
                clean ? By::kPeer : By::kReset,
                "its upstream closed it again straight after a reconnect"};
}

// Reaching the next one.

void Reconnection::Rest(Step& step) {
  if (outage().attempts != UINT8_MAX) ++outage().attempts;
  outage().suspect = false;
  Enter(step, Stage::kResting);
}

void Reconnection::JoinQueue(Step& step) {
  outage().urgent = HoldsFrames();
  step.backends.AwaitTurn(outage().urgent);
}

void Reconnection::Redial(Step& step) {
  IDLEGATE_ASSERT(In(Stage::kQueued));
  Enter(step, Stage::kDialling);
  lifecycle_.Dial();
  step.host.Dial();
}

// That has set the backends aside, so the queue itself now waits.
void Reconnection::DialFailed(Step& step) {
  DropUpstream(step, true);
  if (step.now >= GiveUpAt(step) || step.backends.AnyUp()) return Rest(step);
  Enter(step, Stage::kQueued);
  JoinQueue(step);
}

void Reconnection::Connected(Step& step) {
  outage().login_sent = 0;
  if (!step.traits.awaits_answer) return LogIn(step);
  outage().answer_framing = {};
  Enter(step, Stage::kGreeting);
  Write(step, step.protocol.ResumedGreeting(replay().greeting(), step.host.SessionName()));
}

Reconnection::Outcome Reconnection::Answer(Step& step, std::string_view input, size_t& taken) {
  const Opening answer = step.protocol.ReadAnswer(outage().answer_framing, input);
  taken = answer.status == Opening::Status::kRefused ? input.size() : answer.size;
  if (answer.status == Opening::Status::kNeedMore) return {};
  if (const std::string_view fault = BackendFault(answer); !fault.empty()) {
    Rejected(step, fault);
    return {};
  }
  step.backends.Answered();
  if (answer.status != Opening::Status::kAccepted) {
    return Ending{CloseReason::kDenied, By::kGateway, "its upstream refused to take it again"};
  }
  LogIn(step);
  return {};
}

void Reconnection::Rejected(Step& step, std::string_view fault) {
  step.backends.Failed(fault);
  DropUpstream(step, true);
  static_cast<void>(replay().TakeSwallowed());
  Rest(step);
}

void Reconnection::LogIn(Step& step) {
  Enter(step, Stage::kLoggingIn);
  replay().BeginSwallowing();
}

// An answer to the opening would be proof enough.
bool Reconnection::AwaitsCertificateVerdict(const Step& step) const {
  return step.config.upstream_tls && !step.traits.awaits_answer &&
         replay().state().answers_passed == 0 && step.now < outage().since + kCertificateVerdict;
}

Reconnection::Outcome Reconnection::Resume(Step& step) {
  Outage& now = outage();
  step.host.ReportReconnect({now.from, step.backends.address(), now.clean}, now.reason,
                            step.now - now.began);
  liveness_.UpstreamReplaced(step, step.now - now.began);
  lifecycle_.Withhold(false);
  Enter(step, Stage::kResumed);
  state_.on_trial_until = kNever;
  Write(step, replay().held());
  if (const std::string last = std::exchange(now.last_frame[Side::kClient], {}); !last.empty()) {
    Write(step, last);
    lifecycle_.AnnounceEnd(Side::kUpstream);
  }
  if (!lifecycle_.client().ended()) return {};
  if (lifecycle_.client().broken())
    return EndingByPeer(step, Side::kClient, *step.host.HungUp(Side::kClient));
  lifecycle_.Seal(Side::kUpstream);
  return {};
}

// What follows every input.

Reconnection::Outcome Reconnection::Advance(Step& step) {
  replay().PruneIfStale(step);
  if (In(Stage::kResumed) && step.now >= StageDeadline(step)) {
    state_.outage.Reset();
    static_cast<void>(replay().TakeSwallowed());
  }
  if (!withheld()) {
    if (state_.on_trial_until == kNever && replay().state().journal &&
        replay().state().journal->sent != 0) {
      state_.on_trial_until = step.now + kTrial;
    }
    MoveIfDue(step);
  }
  while (withheld()) {
    const Stage before = outage().stage;
    if (Outcome ending = AdvanceStage(step)) return ending;
    if (In(before)) break;
  }
  return {};
}

Reconnection::Outcome Reconnection::AdvanceStage(Step& step) {
  Outage& now = outage();
  const bool client_done = lifecycle_.client().ended() || !now.last_frame[Side::kClient].empty();
  if (now.stage > Stage::kParting && client_done && !HoldsFrames()) {
    std::string answer;
    if (!now.last_frame[Side::kClient].empty())
      step.protocol.AnswerLast(now.last_frame[Side::kClient], answer);
    step.Write(Side::kClient, answer);
    return Ending{lifecycle_.half_closed()
                      ? CloseReason::kClientClosed
                      : EndingByPeer(step, Side::kClient, *step.host.HungUp(Side::kClient)).reason,
                  By::kPeer};
  }
  if (replay().state().lacks_opening) {
    return Ending{CloseReason::kOverloaded, By::kGateway, "its login is too large to keep"};
  }
  // One that only waits for its turn at a backend that is up is not given up.
  const bool waits = In(Stage::kJudging) || In(Stage::kResting) || In(Stage::kQueued);
  if (waits && step.now >= GiveUpAt(step) && (now.attempts >= 2 || !step.backends.AnyUp())) {
    return Ending{CloseReason::kUpstreamUnreachable, By::kGateway,
                  "no upstream took it within reconnect.within"};
  }
  // The time in which the upstream is not read, or works off a backlog, is not held against it.
  const bool busy =
      lifecycle_.upstream().paused() || liveness_.waits().output[Side::kUpstream].active();
  // One that streams on to a slow reader must not hold the client's frames for ever.
  const Duration within = step.timing.reconnect_within;
  const bool may_linger = within != kOff && step.now < now.began + within;
  if (busy && (In(Stage::kLoggingIn) || (In(Stage::kLeaving) && may_linger))) now.since = step.now;
  const bool overdue = step.now >= StageDeadline(step);
  switch (now.stage) {
    case Stage::kLeaving:
      if (overdue)
        return UpstreamEnded(step, StreamEnd::kUnreachable, CloseReason::kUpstreamStalled);
      break;
    case Stage::kParting:
      Part(step);
      break;
    case Stage::kJudging:
      return Judge(step);
    case Stage::kResting:
      if (!overdue) break;
      Enter(step, Stage::kQueued);
      JoinQueue(step);
      break;
    case Stage::kQueued:
      if (HoldsFrames() && !now.urgent) JoinQueue(step);
      break;
    case Stage::kLoggingIn:
      Write(step, replay().login().substr(std::exchange(now.login_sent, replay().login().size())));
      if (replay().state().answers_to_swallow == 0 &&
          lifecycle_.upstream().sending == Sending::kOpen) {
        return AwaitsCertificateVerdict(step) ? Outcome() : Resume(step);
      }
      [[fallthrough]];
    case Stage::kGreeting:
      if (overdue) Rejected(step, "no answer within timeouts.upstream");
      break;
    case Stage::kDialling:
    case Stage::kResumed:
      break;
  }
  return {};
}

bool Reconnection::Abandon(Step& step) {
  if (!withheld()) return false;
  // One that is being left may still have frames to take.
  if (!In(Stage::kLeaving) && lifecycle_.upstream().attached()) DropUpstream(step, true);
  return HoldsFrames();
}

}  // namespace idlegate
