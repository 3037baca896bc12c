// When is a client dead? A running session closes at the first of these:
//
//   heartbeat_timeout  `timeouts.heartbeat` after the client was last heard: its last heartbeat,
//                      whole frame, or KiB of an unfinished frame. The upstream's bytes never
//                      count. If the gateway pings, the client also has `heartbeat - interval` from
//                      the moment at which it could first see the ping.
//   idle_timeout       `timeouts.idle` after the last data in either direction, or
//                      `timeouts.client_idle` after the client's own. Heartbeats are not data.
//   write_timeout      `timeouts.write` after it last acknowledged output that waits for it. While
//                      that key is at its default, a client that is still heard has 10 minutes.
//   client_closed,     `timeouts.half_close` after the last data, once that side has sent a FIN or
//   upstream_closed    a Close. The FIN counts as data, and it stops the heartbeat clock, except
//                      for a client with forwarded heartbeats that has yet to answer a Close.
//   lifetime           `timeouts.lifetime` after the accept, whatever the client does.
//
// A client is not blamed for time in which it could not be heard: from the moment at which bytes of
// its own wait unread because of back-pressure, the heartbeat and idle clocks stand still.
// Nor is it blamed for an upstream that is away: while `reconnect` holds it, the idle clocks stand
// still, and so does the heartbeat clock if the pings are the upstream's to send.
//
// The other verdicts here say nothing of a running client: handshake_timeout, upstream_stalled, and
// closes that were ordered. TCP keepalive may also find a vanished host, and needs no clock here.
#include "server/session/liveness.h"

#include <algorithm>
#include <utility>

#include "server/session/back_pressure.h"
#include "server/session/ending.h"

namespace idlegate {
namespace {

using std::chrono::milliseconds;
using std::chrono::minutes;
using std::chrono::seconds;
using Place = Liveness::DelayedPing::Place;

void Consider(Liveness::Verdict& first, TimePoint at, CloseReason reason) {
  if (at < first.at) first = {at, reason};
}

// Moves a clock on by a time that must not count, but not into the future.
void Shift(Stamp& stamp, Duration excused, TimePoint now) {
  if (stamp.set()) stamp = std::max(stamp.time(), std::min(stamp.time() + excused, now));
}

// An upstream whose output is left unread may well stop reading in turn, through no fault of its
// own. It is at fault if what fills its buffer is the answers to its own pings.
bool UpstreamHeldUpByPause(const Step& step) {
  return step.host.InputWaiting(Side::kUpstream) &&
         step.host.Buffered(Side::kUpstream) < back_pressure::kReplyHighWater;
}

// A backend that gets the heartbeats may find a client dead a moment before the gateway does. Its
// Close must not give that client the time of a half-close.
bool OwesAnswerToClose(const Step& step) {
  const Lifecycle& session = step.state;
  return step.traits.forwards_heartbeats && session.client().end_announced &&
         !session.upstream().end_announced && !session.client().ended();
}

// With `upstream_interval` each session pings its own upstream, and needs no probes of the backend.
bool ProbesBackend(const Step& step) {
  return step.traits.probes_upstream && step.timing.upstream_interval == kOff &&
         step.timing.upstream != kOff;
}

// Short enough that two samples come before any timeout that they could put off.
Duration FirstSampleDelay(const Timing& timing) {
  return std::clamp<Duration>(std::min({timing.write, timing.idle, timing.half_close}) / 4,
                              milliseconds(1), seconds(15));
}

}  // namespace

const Liveness::Waits Liveness::kNoWaits;

// The verdicts.

Liveness::Verdict Liveness::NextVerdict(const Step& step) const {
  const Phase phase = step.state.phase();
  const Endpoint& upstream = step.state.upstream();
  Verdict first;
  if (phase == Phase::kClosing) return first;
  if (phase == Phase::kRunning) {
    ConsiderSilence(step, first);
  } else if (phase <= Phase::kGreeting && !ClientUnread()) {
    first = {After(HandshakeStep(), step.timing.handshake), CloseReason::kHandshakeTimeout};
  } else if (phase >= Phase::kAnswer && upstream.connected() && !upstream.paused()) {
    first = {After(HandshakeStep(), step.timing.upstream), CloseReason::kUpstreamStalled};
  }
  if (state_.waits) {
    ConsiderOutput(step, first);
    Consider(first, OrderedClose(step), waits().ordered_close.reason);
  }
  return first;
}

void Liveness::ConsiderSilence(const Step& step, Verdict& first) const {
  const Lifecycle& session = step.state;
  const Timing& timing = step.timing;
  if (HeartbeatClockRuns(step)) {
    Consider(first, HeartbeatDeadline(step), CloseReason::kHeartbeatTimeout);
  } else if (OwesAnswerToClose(step) && !ClientUnread() && !BehindZeroWindow(step, Side::kClient)) {
    Consider(first, state_.heard.Plus(timing.heartbeat), CloseReason::kHeartbeatTimeout);
  }
  Consider(first, LifetimeDeadline(step), CloseReason::kLifetime);
  if (!session.half_closed() && !session.upstream().paused() &&
      !BehindZeroWindow(step, Side::kUpstream)) {
    Consider(first, After(waits().upstream_asked, timing.upstream), CloseReason::kUpstreamStalled);
  }
  if (ClientUnread() || session.upstream().withheld) return;
  if (!session.client().ended()) {
    Consider(first, state_.client_data.Plus(timing.client_idle), CloseReason::kIdleTimeout);
  }
  // Data that waits for a dial or a slow reader is not idleness, and other timeouts bound it.
  if (session.upstream().link == Link::kDialling || BehindZeroWindow(step, Side::kClient) ||
      BehindZeroWindow(step, Side::kUpstream)) {
    return;
  }
  Consider(first, state_.data.Plus(timing.idle), CloseReason::kIdleTimeout);
  if (session.half_closed()) {
    Consider(first, state_.data.Plus(timing.half_close), FirstToFinishReason(step));
  }
}

void Liveness::ConsiderOutput(const Step& step, Verdict& first) const {
  const Timing& timing = step.timing;
  const bool upstream_paused = step.state.upstream().paused();
  const bool heartbeat_enforced = HeartbeatClockRuns(step) && timing.heartbeat != kOff;
  if (const SendWatch& client = waits().output[Side::kClient]; client.active()) {
    TimePoint at = WriteDeadline(step, Side::kClient);
    if (heartbeat_enforced) {
      // This verdict never comes sooner than the heartbeat's would. A client that neither sends
      // nor acknowledges is simply dead, and closes as heartbeat_timeout.
      const TimePoint heard = state_.heard.time();
      const bool silent = heard <= client.progress_at && !client.window_closed;
      at = std::max(at, silent ? HeartbeatDeadline(step)
                               : After(std::min(heard, client.progress_at), timing.heartbeat));
    }
    Consider(first, at, CloseReason::kWriteTimeout);
  }
  if (waits().output[Side::kUpstream].active() &&
      !(upstream_paused && UpstreamHeldUpByPause(step))) {
    Consider(first, WriteDeadline(step, Side::kUpstream), CloseReason::kUpstreamStalled);
  }
  // An upstream that never ends its frame keeps the client from being pinged.
  const auto& ping = waits().delayed_ping;
  if (heartbeat_enforced && ping && ping->place == Place::kBehindFrame && !upstream_paused) {
    Consider(first, std::max(ping->limit, state_.heard.Plus(timing.heartbeat)),
             CloseReason::kUpstreamStalled);
  }
}

bool Liveness::HeartbeatClockRuns(const Step& step) const {
  const Lifecycle& session = step.state;
  return session.running() && !ClientUnread() && !session.half_closed() &&
         !session.client().ended() &&
         !(session.upstream().withheld && step.traits.forwards_heartbeats);
}

// The side's host answers, but its reader is behind. `timeouts.write` bounds that.
bool Liveness::BehindZeroWindow(const Step& step, Side to) const {
  const SendWatch& watch = waits().output[to];
  return watch.active() && watch.window_closed && step.timing.write != kOff;
}

// A client that is pinged has the usual time to answer, however late the ping.
TimePoint Liveness::HeartbeatDeadline(const Step& step) const {
  const Timing& timing = step.timing;
  const TimePoint deadline = state_.heard.Plus(timing.heartbeat);
  if (timing.interval == kOff || deadline == kNever ||
      !step.state.client().takes_gateway_frames()) {
    return deadline;
  }
  // Until the ping has gone out, as after a stall of the gateway, the deadline keeps receding.
  const TimePoint asked = state_.asked.set() ? state_.asked.time() : step.now;
  return std::max(deadline, After(asked, timing.heartbeat - timing.interval));
}

// A host reopens its window only in large steps, so a slow reader can seem stopped for minutes.
// So by default a client that is still heard may go for 10 minutes without progress.
TimePoint Liveness::WriteDeadline(const Step& step, Side to) const {
  const Timing& timing = step.timing;
  const SendWatch& watch = waits().output[to];
  if (!watch.active()) return kNever;
  const TimePoint usual = After(watch.progress_at, timing.write);
  if (to == Side::kUpstream || !timing.write_is_default) return usual;
  // A client whose bytes are left unread may be sending all the while.
  const bool may_be_sending = ClientUnread() && watch.window_closed && !step.state.closing();
  const TimePoint heard = may_be_sending ? kNever : state_.heard.time();
  if (heard <= watch.progress_at) return usual;
  const Duration silence =
      timing.heartbeat != kOff ? std::max(timing.write, timing.heartbeat) : timing.write;
  return std::max(usual, std::min(After(heard, silence), watch.progress_at + minutes(10)));
}

TimePoint Liveness::LifetimeDeadline(const Step& step) const {
  const Timing& timing = step.timing;
  if (timing.lifetime == kOff) return kNever;
  if (waits().lifetime_from != kNever) return After(waits().lifetime_from, timing.lifetime);
  const double jitter = static_cast<double>(timing.lifetime.count()) * timing.lifetime_jitter;
  return After(state_.accepted.Plus(timing.lifetime),
               Duration(static_cast<int64_t>(std::min(jitter * step.share(), 0x1p62))));
}

// A shutdown first takes the messages that a client has sent, and lets a plain request finish. The
// end of the drain cuts that short.
TimePoint Liveness::OrderedClose(const Step& step) const {
  const auto [at, reason] = waits().ordered_close;
  if (reason == CloseReason::kShutdown && step.protocol.IsRequest(step.framing))
    return After(at, minutes(1));
  if (reason != CloseReason::kShutdown || step.config.messages != Messages::kEvent ||
      !step.state.running()) {
    return at;
  }
  if (step.state.client().awaits_room()) return After(at, minutes(1));
  return step.host.InputWaiting(Side::kClient) ? After(at, step.timing.linger) : at;
}

TimePoint Liveness::HandshakeStep() const {
  return (waits().handshake_step.set() ? waits().handshake_step : state_.accepted).time();
}

TimePoint Liveness::NextPing(const Step& step, Side to) const {
  if (to == Side::kUpstream) {
    const Lifecycle& session = step.state;
    const bool runs = session.running() && session.upstream().connected() &&
                      !session.upstream().withheld && !session.half_closed();
    return runs ? state_.upstream_sent.Plus(step.timing.upstream_interval) : kNever;
  }
  if (!HeartbeatClockRuns(step)) return kNever;
  return (state_.asked.set() ? state_.pinged : state_.heard).Plus(step.timing.interval);
}

TimePoint Liveness::NextDeadline(const Step& step) const {
  return std::min({NextVerdict(step).at, state_.next_sample.time(), NextPing(step, Side::kClient),
                   NextPing(step, Side::kUpstream)});
}

std::optional<CloseReason> Liveness::Judge(Step& step) {
  Verdict verdict = NextVerdict(step);
  if (step.now >= state_.next_sample.time() || (step.now >= verdict.at && state_.waits)) {
    SampleBothSides(step);
    // An overdue probe counts against the upstream only from when the whole backend fell silent.
    const TimePoint asked = waits().upstream_asked;
    if (ProbesBackend(step) && asked != kNever && step.now >= After(asked, step.timing.upstream)) {
      state_.waits->upstream_asked =
          step.backends.SilentSince(asked, step.protocol.UpstreamAnswersPings(step.framing));
    }
    verdict = NextVerdict(step);
  }
  if (step.now < verdict.at) return std::nullopt;
  if (verdict.reason == CloseReason::kHeartbeatTimeout ||
      verdict.reason == CloseReason::kIdleTimeout) {
    step.tally.reap_lateness = step.now - verdict.at;
  }
  return verdict.reason;
}

// While `max_buffered` is reached, the worker closes large holders that are stuck, as overloaded.
TimePoint Liveness::StuckAt(const Step& step, bool client_in_mid_message) const {
  // A reader's progress is sampled once a second, and must not be missed.
  constexpr Duration kLeastPatience = seconds(2);
  constexpr Duration kMostPatience = seconds(30);
  const bool client = step.host.Buffered(Side::kClient) >= step.host.Buffered(Side::kUpstream);
  const Side reader = client ? Side::kClient : Side::kUpstream;
  if (step.host.Buffered(reader) != 0) {
    const SendWatch& watch = waits().output[reader];
    if (!watch.active()) return kNever;
    // A reader that has gone on after long gaps is given as long again.
    const TimePoint slow_since = client ? waits().slow_client.since : kNever;
    const Duration slow_for = watch.progress_at - std::min(slow_since, watch.progress_at);
    return watch.progress_at + std::clamp(slow_for, kLeastPatience, kMostPatience);
  }
  if (!step.state.clients_turn() || ClientUnread()) return kNever;
  const bool by_client = client_in_mid_message && state_.client_data.set();
  return (by_client ? state_.client_data : state_.data).Plus(kLeastPatience);
}

// What restarts the clocks, and what stops them.

Liveness::State Liveness::Accepted(TimePoint now) {
  State state;
  state.accepted = state.heard = state.data = now;
  return state;
}

void Liveness::CreditHandshake(TimePoint now, Duration lost) {
  Stamp step_began;
  step_began = HandshakeStep();
  Shift(step_began, lost, now);
  state_.waits.Get().handshake_step = step_began;
}

void Liveness::UpstreamConnected(Step& step) {
  if (step.state.phase() == Phase::kAnswer) AwaitHandshakeStep(step.now);
  // Output that waited for the dial leaves now.
  if (state_.upstream_sent.set()) {
    state_.data = step.now;
    WatchOutput(step, Side::kUpstream);
  }
  state_.upstream_sent = step.now;
}

void Liveness::StartRunning(TimePoint now) {
  state_.heard = state_.data = state_.client_data = now;
  if (state_.waits) state_.waits->handshake_step = kNever;
}

void Liveness::ClientHeard(TimePoint now) {
  state_.heard = now;
  state_.asked = kNever;
  state_.outbound[Side::kClient].ping_owed = false;
  if (state_.waits) state_.waits->delayed_ping.reset();
}

void Liveness::ClientHeartbeat(TimePoint now) {
  state_.partial_bytes = 0;
  ClientHeard(now);
}

void Liveness::ClientData(TimePoint now) {
  ClientHeard(now);
  state_.data = state_.client_data = now;
}

void Liveness::ClientFrame(TimePoint now) {
  state_.partial_bytes = 0;
  ClientData(now);
}

void Liveness::PartOfClientFrame(TimePoint now, size_t size) {
  const size_t total = state_.partial_bytes + size;
  state_.partial_bytes = total % kBytesThatCountAsData;
  if (total >= kBytesThatCountAsData) ClientData(now);
}

void Liveness::UpstreamHeard(Step& step) {
  if (waits().upstream_asked == kNever) return;
  state_.waits->upstream_asked = kNever;
  if (ProbesBackend(step)) step.backends.Heard();
}

// Its answer may be behind all that was left unread, so its clocks start afresh.
void Liveness::UpstreamResumed(const Step& step) {
  if (step.state.phase() == Phase::kRefusing) AwaitHandshakeStep(step.now);
  if (!state_.waits) return;
  Waits& waits = *state_.waits;
  if (waits.upstream_asked != kNever) waits.upstream_asked = step.now;
  if (UpstreamHeldUpByPause(step)) waits.output[Side::kUpstream].progress_at = step.now;
  if (waits.delayed_ping && waits.delayed_ping->place == Place::kBehindFrame) {
    waits.delayed_ping->limit = After(step.now, step.timing.write);
  }
}

// A paused client that has sent nothing is still silent. Its clocks stop only once bytes of its own
// wait unread, and they go on from where they stood when it is read again.
void Liveness::FollowClientPause(const Step& step) {
  const Endpoint& client = step.state.client();
  if (client.paused() == ClientUnread()) return;
  if (client.paused()) {
    const bool waiting = client.awaits_room() || step.host.Unread(Side::kClient) != 0;
    if (waiting) state_.waits.Get().unread_since = step.now;
    return;
  }
  const Duration pause = step.now - std::exchange(state_.waits->unread_since, kNever);
  if (step.state.closing()) return;
  if (!step.state.running()) CreditHandshake(step.now, pause);
  for (Stamp* stamp : {&state_.heard, &state_.data, &state_.client_data, &state_.asked}) {
    Shift(*stamp, pause, step.now);
  }
}

void Liveness::Override(TimePoint now, const TimeoutOverrides& overrides) {
  TimeoutOverrides& own = state_.waits.Get().overrides.Get();
  for (size_t i = 0; i < overrides.size(); ++i) {
    if (overrides[i]) own[i] = overrides[i];
  }
  if (overrides[kLifetimeOverride]) state_.waits->lifetime_from = now;
}

void Liveness::OrderClose(const Verdict& order) {
  if (order.at < waits().ordered_close.at) state_.waits.Get().ordered_close = order;
}

void Liveness::StopAskingUpstream(Step& step) {
  WithdrawProbe(step);
  ExpectNoAnswerFromUpstream();
  state_.outbound[Side::kUpstream].ping_owed = false;
  if (state_.waits) state_.waits->leave_at = kNever;
}

void Liveness::ForgetUpstream(Step& step) {
  StopAskingUpstream(step);
  ForgetOutput(Side::kUpstream);
  state_.outbound[Side::kUpstream] = {};
  state_.upstream_sent = kNever;
}

void Liveness::UpstreamReplaced(const Step& step, Duration held) {
  // A client that is unread has that time given back when it is read again.
  if (ClientUnread()) held -= std::min(held, step.now - waits().unread_since);
  Shift(state_.data, held, step.now);
  Shift(state_.client_data, held, step.now);
  if (step.traits.forwards_heartbeats) Shift(state_.heard, held, step.now);
}

// Pings, and since when a side has been able to answer one.

bool Liveness::BeginPing(Step& step, Side to, bool mid_frame) {
  (to == Side::kClient ? state_.pinged : state_.upstream_sent) = step.now;
  if (!step.state[to].takes_gateway_frames()) return false;
  // One ping is owed, however many intervals pass.
  state_.outbound[to].ping_owed = mid_frame;
  if (to == Side::kClient && !state_.asked.set()) {
    step.newly_asked[to] = true;
    StartAnswerClock(step);
    NoteDelayOfPing(step);
  }
  if (!mid_frame) CountPing(step, to);
  return !mid_frame;
}

bool Liveness::TakeOwedPing(const Step& step, Side to) {
  if (!state_.outbound[to].ping_owed) return false;
  state_.outbound[to].ping_owed = false;
  return step.state.running() && !step.state.half_closed() && step.state[to].takes_gateway_frames();
}

void Liveness::BeginOwedPing(Step& step, Side to) {
  const auto& delayed = waits().delayed_ping;
  if (to == Side::kClient && delayed && delayed->place == Place::kBehindFrame) {
    FollowDelayedPing(step, SampleOutput(step, to));
    NoteDelayOfPing(step);
  }
  CountPing(step, to);
}

void Liveness::CountPing(Step& step, Side to) {
  constexpr uint8_t kMostCounted = 15;
  if (state_.outbound[to].unanswered_pings < kMostCounted) ++state_.outbound[to].unanswered_pings;
  if (to == Side::kClient) {
    state_.pinged = step.now;
    ++step.tally.heartbeats_out;
  } else if (waits().upstream_asked == kNever) {
    state_.waits.Get().upstream_asked = step.now;
    step.newly_asked[to] = true;
  }
}

void Liveness::PingsWritten(Step& step) {
  const PerSide<bool> asked = std::exchange(step.newly_asked, {});
  if (asked[Side::kClient] && state_.asked.set()) StartAnswerClock(step);
  if (asked[Side::kUpstream] && waits().upstream_asked != kNever) {
    state_.waits->upstream_asked = step.now;
  }
}

// A ping that a stall of the gateway held back moves the verdict. The loop's usual lateness does
// not.
void Liveness::StartAnswerClock(const Step& step) {
  const TimePoint due = state_.heard.Plus(step.timing.interval);
  const Duration tolerance =
      std::min<Duration>(milliseconds(10), (step.timing.heartbeat - step.timing.interval) / 20);
  state_.asked = step.now - due <= tolerance ? due : step.now;
}

// Notes whether the ping is behind an unfinished frame or a backlog of earlier output.
void Liveness::NoteDelayOfPing(Step& step) {
  const Outbound& client = state_.outbound[Side::kClient];
  // In an echo the unfinished frame is the client's own, and earns it no time.
  const bool behind_frame = client.ping_owed && step.config.relayed();
  if (state_.waits) state_.waits->delayed_ping.reset();
  if (step.timing.heartbeat == kOff ||
      !(behind_frame || client.unacknowledged || waits().slow_client.active())) {
    return;
  }
  const SendSample sample = SampleOutput(step, Side::kClient);
  if (behind_frame) {
    state_.waits.Get().delayed_ping = {Place::kBehindFrame, sample.acknowledged,
                                       After(sample.at, step.timing.write)};
  } else if (sample.waiting > kBacklogBytes || waits().slow_client.active()) {
    state_.waits.Get().delayed_ping = {Place::kInSendQueue, sample.acknowledged + sample.waiting};
  } else {
    return;
  }
  ScheduleSample(step);
}

// While the client takes the output in front of a ping, it has not been asked yet.
void Liveness::FollowDelayedPing(const Step& step, const SendSample& sample) {
  if (!waits().delayed_ping) return;
  DelayedPing& ping = *state_.waits->delayed_ping;
  if (sample.waiting != 0 && !sample.advanced && !BehindZeroWindow(step, Side::kClient)) {
    // Its host acknowledges nothing, so its time runs from when that began.
    state_.asked = std::max(state_.asked.time(), waits().output[Side::kClient].progress_at);
    return;
  }
  if (ping.place == Place::kBehindFrame) {
    if (sample.acknowledged >= ping.mark + kBytesThatCountAsData) {
      ping = {Place::kBehindFrame, sample.acknowledged, After(sample.at, step.timing.write)};
    }
  } else if (sample.acknowledged >= ping.mark) {
    if (ping.place == Place::kInSendQueue) {
      ping = {Place::kInReceiveBuffer, ping.mark, After(sample.at, step.timing.write)};
      state_.asked = sample.at;
    }
    // The client's host has the ping, but a slow reader may still be far from it.
    if (!waits().slow_client.active() || step.now >= ping.limit) {
      return state_.waits->delayed_ping.reset();
    }
  }
  state_.asked = sample.at;
}

void Liveness::PingAnswered(Step& step, Side from) {
  Outbound& side = state_.outbound[from];
  if (side.unanswered_pings == 0) return;
  // Only the latest ping's time is kept, so an earlier one gives no round trip.
  if (--side.unanswered_pings != 0 || from != Side::kClient) return;
  // A client that has answered a ping which followed all data has read all that data.
  if (state_.waits && state_.data.time() <= state_.pinged.time()) state_.waits->slow_client = {};
  step.tally.round_trip = std::max(step.now - state_.pinged.time(), Duration(1));
  state_.round_trip = RoughDuration::Of(*step.tally.round_trip);
}

UpstreamProbe Liveness::ProbeDue(Step& step) const {
  const Lifecycle& session = step.state;
  if (!ProbesBackend(step) || !session.running() || session.half_closed() ||
      session.upstream().withheld || session.upstream().paused() ||
      waits().upstream_asked != kNever) {
    return UpstreamProbe::kNone;
  }
  const UpstreamProbe probe =
      step.backends.ProbeDue(step.protocol.UpstreamAnswersPings(step.framing));
  // Some handlers never read, and pings would pile up in front of them.
  const bool sampled_before = state_.outbound[Side::kUpstream].unanswered_pings != 0;
  return probe == UpstreamProbe::kSample && sampled_before ? UpstreamProbe::kNone : probe;
}

void Liveness::ExpectNoAnswerFromUpstream() {
  if (state_.waits) state_.waits->upstream_asked = kNever;
}

void Liveness::WithdrawProbe(Step& step) const {
  if (waits().upstream_asked != kNever && step.protocol.UpstreamAnswersPings(step.framing)) {
    step.backends.WithdrawProbe(waits().upstream_asked);
  }
}

// Sampling the send queues.

void Liveness::WatchOutput(Step& step, Side to) {
  if (!step.state[to].connected()) return;
  state_.outbound[to].unacknowledged = true;
  if (step.host.Buffered(to) != 0 && !waits().output[to].active()) {
    SampleOutput(step, to);
    ScheduleSample(step);
  } else if (!state_.next_sample.set()) {
    state_.next_sample = step.now + FirstSampleDelay(step.timing);
  }
}

SendSample Liveness::SampleOutput(Step& step, Side to) {
  Outbound& side = state_.outbound[to];
  const bool client = to == Side::kClient;
  // Usually the send queue is empty, which a cheaper call than Progress() can tell.
  const bool needs_details =
      waits().output[to].active() ||
      (client && (waits().slow_client.active() || side.ping_owed || waits().delayed_ping));
  if (!needs_details && !step.host.OutputWaiting(to)) {
    side.unacknowledged = false;
    return {};
  }
  const SendSample sample = state_.waits.Get().output[to].Record(step.host.Progress(to));
  side.unacknowledged = sample.waiting != 0;
  // A backlog that drains is data that moves.
  if (sample.drained) state_.data = sample.at;
  const Duration limit = step.timing.write != kOff ? step.timing.write : Timeouts().write;
  if (client) state_.waits->slow_client.Follow(sample, step.now, limit);
  return sample;
}

void Liveness::SampleBothSides(Step& step) {
  if (state_.outbound[Side::kUpstream].unacknowledged) {
    const SendSample sample = SampleOutput(step, Side::kUpstream);
    // The ping may have been at the end of that backlog.
    if (sample.drained && waits().upstream_asked != kNever)
      state_.waits->upstream_asked = sample.at;
  }
  if (!step.state.client().attached()) return;
  if (state_.outbound[Side::kClient].unacknowledged || waits().slow_client.active() ||
      waits().delayed_ping) {
    FollowDelayedPing(step, SampleOutput(step, Side::kClient));
  }
  ScheduleSample(step);
}

void Liveness::ScheduleSample(const Step& step) {
  Duration delay = kOff;
  if (state_.outbound[Side::kClient].unacknowledged ||
      state_.outbound[Side::kUpstream].unacknowledged || waits().slow_client.active()) {
    delay = std::min<Duration>(FirstSampleDelay(step.timing) / 2, seconds(1));
  }
  if (waits().delayed_ping) {
    const Duration time_to_answer = step.timing.heartbeat - step.timing.interval;
    delay = std::min<Duration>({delay, time_to_answer / 16, seconds(1)});
  }
  state_.next_sample = After(step.now, std::max<Duration>(delay, milliseconds(1)));
}

void Liveness::ForgetOutput(Side to) {
  state_.outbound[to].unacknowledged = false;
  if (state_.waits) state_.waits->output[to] = {};
}

void Liveness::Trim() {
  if (!state_.waits) return;
  const Waits& waits = *state_.waits;
  if (!waits.output[Side::kClient].active() && !waits.output[Side::kUpstream].active() &&
      !waits.slow_client.active() && !waits.delayed_ping && !waits.handshake_step.set() &&
      waits.upstream_asked == kNever && !ClientUnread() && waits.ordered_close.at == kNever &&
      waits.leave_at == kNever && !waits.overrides) {
    state_.waits.Reset();
  }
}

}  // namespace idlegate
