#include "server/session/session.h"

#include <algorithm>
#include <utility>

#include "server/net/assert.h"
#include "server/session/back_pressure.h"

namespace idlegate {
namespace {

using By = Ending::By;
using Stop = Relay::Progress::Stop;

// The client's bytes have nowhere to go. A request's body goes on while its response comes.
bool IsRefused(const Step& step) {
  return step.state.phase() == Phase::kRefusing && !step.protocol.IsRequest(step.framing);
}

}  // namespace

Session::State Session::Accepted(SessionId id, const Address& address, TimePoint now) {
  State state{.id = id, .liveness = Liveness::Accepted(now), .registration = {.address = address}};
  state.admission.Get();
  return state;
}

Session::Session(State state)
    : liveness_(std::move(state.liveness)),
      relay_(std::move(state.relay)),
      id_(state.id & kMaxId),
      registration_(std::move(state.registration)),
      lifecycle_(state.lifecycle) {
  if (state.teardown) {
    EnterStage(Teardown(lifecycle_, liveness_, relay_, *state.teardown));
  } else if (state.admission) {
    EnterStage(
        Admission(lifecycle_, liveness_, relay_, registration_, std::move(*state.admission)));
  }
  if (!state.reconnection) return;
  if (!extra_) extra_ = std::make_unique<Extra>();
  extra_->reconnection = std::move(*state.reconnection);
}

void Session::EnterStage(Stage stage) {
  if (!extra_) extra_ = std::make_unique<Extra>();
  extra_->stage = std::make_unique<Stage>(std::move(stage));
}

// Its const members change nothing, and only those are called on a const session.
Reconnection Session::reconnection() const {
  auto& self = const_cast<Session&>(*this);
  return {self.lifecycle_, self.liveness_, self.relay_, *extra_->reconnection};
}

Session::State Session::Save() const {
  State state{id_, lifecycle_.state(), liveness_.state(), relay_.state(), registration_.state()};
  if (admission()) state.admission.Get() = admission()->state();
  if (teardown()) state.teardown.Get() = teardown()->state();
  if (may_reconnect()) state.reconnection.Get() = *extra_->reconnection;
  return state;
}

std::string_view Session::BrokenInvariant() const {
  const Phase phase = lifecycle_.phase();
  if (lifecycle_.closing() != (teardown() != nullptr)) return "only a closing session is torn down";
  if (!stage() && !live()) return "a session that is not open has no admission";
  if (phase < Phase::kRunning && registration_.open()) return "a session opened before it ran";
  if (phase >= Phase::kGreeting && phase <= Phase::kAnswer && !admission()->state().opening) {
    return "a handshake has lost its opening";
  }
  if (registration_.state().status == Registration::Status::kClaimed &&
      (!registration_.named() || lifecycle_.closing())) {
    return "a claim has outlived its use";
  }
  for (const Side side : kSides) {
    const bool watched =
        liveness_.state().outbound[side].unacknowledged || liveness_.waits().output[side].active();
    if (watched && !lifecycle_[side].connected()) return "output is watched on no connection";
  }
  if (may_reconnect() ? lifecycle_.closing() : held())
    return "a session cannot reconnect as it would";
  const std::string_view fault = may_reconnect() ? reconnection().BrokenInvariant() : "";
  return !fault.empty() ? fault : lifecycle_.BrokenInvariant();
}

bool Session::assembling() const {
  constexpr size_t kSmallHolding = 4096;
  return relay_.unfinished_bytes() > kSmallHolding && lifecycle_.clients_turn();
}

Step Session::BeginStep(const Policy& policy, Host& host, OutputBatches& output,
                        TimePoint now) const {
  const ProtocolState& framing = relay_.state().framing;
  return {
      id_,     lifecycle_, framing, policy,
      host,    output,     now,     policy.TimingFor(framing, liveness_.waits().overrides.get()),
      replay()};
}

// The way in.

// Load balancers check health with a bare header, so that does not count as the client speaking.
void Session::ProxyHeaderRead(const std::optional<Address>& source) {
  lifecycle_.Enter(Phase::kAccepted);
  if (source) registration_.set_address(*source);
}

void Session::AwaitRoute() { lifecycle_.Enter(Phase::kAccepted); }

void Session::TransportReady(Step& step, std::string certificate_name) {
  if (step.config.reconnect) step.replay = &extra_->reconnection.emplace().replay;
  BeginClose(step, admission()->TransportReady(step, std::move(certificate_name)));
  Settle(step);
}

void Session::TurnAway(Step& step, std::string_view to_client, Ending ending) {
  step.Write(Side::kClient, to_client);
  if (!to_client.empty()) lifecycle_.AnnounceEnd(Side::kClient);
  Close(step, std::move(ending));
}

void Session::CreditHandshake(Step& step, Duration lost) {
  liveness_.CreditHandshake(step.now, lost);
}

void Session::Authorized(Step& step, const AuthAnswer& answer) {
  if (lifecycle_.phase() != Phase::kAuthorizing) return;
  if (answer.admitted && answer.timeouts != TimeoutOverrides{}) Override(step, answer.timeouts);
  BeginClose(step, admission()->Authorized(step, answer));
  Settle(step);
}

void Session::Claimed(Step& step, bool granted) {
  BeginClose(step, admission()->Claimed(step, granted));
  Settle(step);
}

void Session::AskAgain(Step& step) const {
  if (lifecycle_.phase() == Phase::kAuthorizing) step.host.Authorize(*admission()->state().opening);
  if (lifecycle_.phase() == Phase::kClaiming) step.host.Claim();
  if (awaits_turn()) reconnection().JoinQueue(step);
}

void Session::UpstreamConnected(Step& step, std::string_view preamble) {
  lifecycle_.Connected();
  liveness_.UpstreamConnected(step);
  if (may_reconnect()) replay()->KeepPreamble(step, preamble);
  if (held()) reconnection().Connected(step);
  if (admission()) admission()->UpstreamConnected(step);
  Settle(step);
}

void Session::Redial(Step& step) {
  reconnection().Redial(step);
  Settle(step);
}

void Session::DialFailed(Step& step, const Ending& ending) {
  if (held()) {
    reconnection().DialFailed(step);
    return Settle(step);
  }
  const bool bytes_lost = step.host.Buffered(Side::kUpstream) != 0;
  lifecycle_.Break(Side::kUpstream);
  lifecycle_.End(Side::kUpstream);
  BeginClose(step, ending);
  // A clean end would tell the client that what it sent had arrived.
  if (bytes_lost && !lifecycle_.client().end_announced) teardown()->ResetClient();
  Settle(step);
}

// The streams.

// Whether the phase has any use for this side's bytes yet.
bool Session::Listens(const Step& step, Side from) const {
  switch (lifecycle_.phase()) {
    case Phase::kAccepted:
    case Phase::kTransport:
      return from == Side::kClient;
    case Phase::kGreeting:
      return from == Side::kClient || !step.traits.awaits_answer;
    case Phase::kAuthorizing:
    case Phase::kClaiming:
      return false;
    case Phase::kAnswer:
      return from == Side::kUpstream || step.protocol.TalksBeforeAnswer(step.framing);
    case Phase::kRefusing:
    case Phase::kRunning:
    case Phase::kClosing:
      break;
  }
  return true;
}

bool Session::WantsInput(const Step& step, Side from) const {
  const Endpoint& side = lifecycle_[from];
  return side.connected() && side.receiving == Receiving::kOpen && Listens(step, from);
}

void Session::Receive(Step& step, Side from, std::span<char> bytes) {
  IDLEGATE_ASSERT(lifecycle_.phase() >= Phase::kGreeting && !lifecycle_[from].ended());
  from == Side::kClient ? relay_.CountInput(step, bytes.size()) : liveness_.UpstreamHeard(step);
  if (from == Side::kClient && step.traits.hears_any_byte) liveness_.ClientHeard(step.now);
  Feed(step, from, bytes);
  if (from == Side::kUpstream && step.config.heartbeat.negotiated)
    step.Retime(liveness_.waits().overrides.get());
  Settle(step);
}

// Offers what was held from earlier reads together with `bytes`, and holds what is still undecided.
void Session::Feed(Step& step, Side from, std::span<char> bytes) {
  std::string joined = relay_.TakeHeld(from);
  if (!joined.empty()) bytes = joined.append(bytes.data(), bytes.size());
  size_t taken = 0;
  while (taken < bytes.size()) {
    const Phase phase = lifecycle_.phase();
    const size_t size = Consume(step, from, bytes.subspan(taken));
    taken += size;
    if (size == 0 && lifecycle_.phase() == phase) break;
  }
  relay_.Flush(step, liveness_);
  if (taken == bytes.size()) return;
  if (taken != 0 || joined.empty())
    joined = std::string(bytes.data() + taken, bytes.size() - taken);
  relay_.Hold(from, std::move(joined));
}

// Gives `input` to whatever reads this side in this phase, and returns how much that took.
size_t Session::Consume(Step& step, Side from, std::span<char> input) {
  if (!Listens(step, from)) return 0;
  const Phase phase = lifecycle_.phase();
  const bool client = from == Side::kClient;
  if (phase == (client ? Phase::kGreeting : Phase::kAnswer)) {
    const std::string_view bytes(input.data(), input.size());
    const Admission::Progress progress =
        client ? admission()->Greeting(step, bytes) : admission()->Answer(step, bytes);
    if (may_reconnect() && step.protocol.IsRequest(step.framing)) ForgoReconnecting(step);
    if (progress.frames) return RelayFrames(step, from, input.first(progress.taken));
    BeginClose(step, progress.ending);
    return progress.taken;
  }
  if (client && phase == Phase::kAnswer) admission()->Commit();
  if (!client && held()) {
    size_t taken = input.size();
    if (reconnection().In(Reconnection::Stage::kGreeting)) {
      BeginClose(step, reconnection().Answer(step, {input.data(), input.size()}, taken));
      if (held()) FollowUpstream(step);
      return taken;
    }
    if (!lifecycle_.upstream().connected() || reconnection().In(Reconnection::Stage::kParting))
      return taken;
  }
  if (client && IsRefused(step)) return input.size();
  // No answer can be expected to a request whose body is still on its way.
  if (phase == Phase::kRefusing ||
      (phase == Phase::kAnswer && step.protocol.IsRequest(step.framing))) {
    liveness_.AwaitHandshakeStep(step.now);
  }
  if (client && phase == Phase::kRunning && admission()) admission()->Arrive(step);
  return RelayFrames(step, from, input);
}

size_t Session::RelayFrames(Step& step, Side from, std::span<char> input) {
  if (!Relays(from)) return input.size();
  const Relay::Progress progress = relay_.Frames(step, liveness_, from, input);
  if (progress.stop == Stop::kBrokenRule) {
    RuleBroken(step, from, progress);
    return input.size();
  }
  if (progress.stop == Stop::kNoRoom) AwaitRoom(step);
  if (progress.stop == Stop::kLastFrame) LastFrame(step, from, progress.detail);
  if (progress.stop == Stop::kBoundary) FollowUpstream(step);
  if (teardown()) teardown()->FrameAdvanced(step);
  return progress.taken;
}

// A WebSocket Close or an MQTT DISCONNECT.
void Session::LastFrame(Step& step, Side from, std::string_view frame) {
  if (!step.config.relayed()) {
    std::string answer;
    step.protocol.AnswerLast(frame, answer);
    step.Write(from, answer);
    return BeginClose(step, Ending{CloseReason::kClientClosed, By::kPeer});
  }
  if (from == Side::kUpstream && Reconnects(step) && reconnection().Intercepts(step, frame)) {
    return BeginClose(step, reconnection().UpstreamSaidLast(step, frame));
  }
  if (from == Side::kUpstream && lifecycle_.running() && !lifecycle_.half_closed())
    step.backends.Ended();
  HalfClose(step, from);
  if (held()) {
    registration_.ClientLeft(step, CloseReason::kClientClosed);
    return reconnection().ClientSaidLast(frame);
  }
  lifecycle_.AnnounceEnd(Other(from));
  relay_.Pass(step, liveness_, Other(from), frame, Boundary::kMessage);
  if (lifecycle_.phase() == Phase::kRefusing) {
    BeginClose(step, Ending{CloseReason::kDenied, By::kPeer});
  }
}

void Session::RuleBroken(Step& step, Side by, const Relay::Progress& progress) {
  if (teardown()) return teardown()->StopRelaying(step);
  const std::string cause =
      std::string(by == Side::kUpstream ? "from the upstream, " : "").append(progress.detail);
  BeginClose(step, Ending{CloseReason::kProtocolError, By::kGateway, cause, progress.fault});
}

void Session::Trickle(Step& step, Side from, size_t size) {
  if (from == Side::kUpstream) {
    liveness_.UpstreamHeard(step);
  } else if (lifecycle_.phase() == Phase::kAccepted) {
    lifecycle_.Enter(Phase::kTransport);
  } else if (lifecycle_.running() && size != 0) {
    liveness_.PartOfClientFrame(step.now,
                                step.traits.unframed ? Liveness::kBytesThatCountAsData : size);
  } else if (lifecycle_.closing() || (lifecycle_.running() && step.traits.unframed)) {
    liveness_.ClientHeard(step.now);
  }
  // TLS may have answered these bytes, and `timeouts.write` bounds that output too.
  if (step.host.Buffered(from) != 0) liveness_.WatchOutput(step, from);
  Settle(step);
}

bool Session::MayBypass(const Step& step, Side from) const {
  const Endpoint& to = lifecycle_[Other(from)];
  return step.traits.unframed && live() && to.connected() && to.takes_gateway_frames() &&
         step.host.Buffered(Other(from)) == 0;
}

void Session::Bypassed(Step& step, Side from, size_t size) {
  step.tally.data = true;
  if (from == Side::kClient) {
    liveness_.ClientFrame(step.now);
    relay_.CountInput(step, size);
  } else {
    liveness_.DataMoved(step.now);
    relay_.CountOutput(step, size);
  }
  liveness_.WatchOutput(step, Other(from));
  Settle(step);
}

void Session::HalfClose(Step& step, Side side) {
  if (lifecycle_.half_closed()) return;
  // The other side's end may have come first, behind bytes that are still unread.
  const Side other = Other(side);
  lifecycle_.HalfClose(lifecycle_[other].paused() && step.host.HungUp(other) ? other : side);
  liveness_.DataMoved(step.now);
}

bool Session::Reconnects(const Step& step) const {
  return held() || (may_reconnect() && live() && !admission() && !lifecycle_.half_closed() &&
                    step.timing.reconnect_within != kOff);
}

// The upstream's stream has ended. Returns whether that has been seen to.
bool Session::ReplaceUpstream(Step& step, StreamEnd how, const Ending& ending) {
  if (teardown()) return false;
  if (lifecycle_.phase() == Phase::kAnswer) {
    return admission()->Retry(step,
                              ending.cause.empty() ? "it closed before it answered" : ending.cause);
  }
  if (step.protocol.IsRequest(step.framing)) return false;
  // TLS 1.3 refuses a client's certificate only after the handshake.
  if (how == StreamEnd::kGarbled) step.backends.Failed(ending.cause);
  if (Reconnects(step)) {
    BeginClose(step, reconnection().UpstreamEnded(step, how, ending.reason));
    return true;
  }
  if (!lifecycle_.half_closed()) step.backends.Ended();
  return false;
}

void Session::End(Step& step, Side from, StreamEnd how, std::string_view cause) {
  const bool client = from == Side::kClient;
  const bool clean = how == StreamEnd::kClean;
  Ending ending = EndingByPeer(step, from, how);
  ending.cause = cause;
  if (!client && ReplaceUpstream(step, how, ending)) return Settle(step);
  const std::string rest = relay_.TakeHeld(from);
  if (lifecycle_.running() || (client && teardown() && Relays(from))) {
    const Relay::Progress progress = relay_.LastBytes(step, liveness_, from, rest, clean);
    if (progress.stop == Stop::kBrokenRule) RuleBroken(step, from, progress);
  }
  relay_.Flush(step, liveness_);
  clean ? HalfClose(step, from) : lifecycle_.Break(from);
  lifecycle_.End(from);
  // The frames that are held must still be delivered, so the session outlasts its client.
  if (held() && how != StreamEnd::kGarbled) {
    registration_.ClientLeft(step, ending.reason);
    return Settle(step);
  }

  // A FIN is passed on if the other side may still have something to say after it.
  const Phase phase = lifecycle_.phase();
  const bool other_goes_on =
      phase == Phase::kRunning ||
      (client ? phase == Phase::kAnswer || phase == Phase::kRefusing : phase == Phase::kGreeting);
  if (teardown()) {
    teardown()->StreamEnded(step, from);
  } else if (other_goes_on && lifecycle_.upstream().attached() && !lifecycle_[from].broken()) {
    lifecycle_.Seal(Other(from));
  } else {
    if (clean && phase == Phase::kRefusing) ending.reason = CloseReason::kDenied;
    BeginClose(step, ending);
  }
  Settle(step);
}

void Session::Broken(Step& step, Side side) {
  lifecycle_.Break(side);
  liveness_.ForgetOutput(side);
  if (lifecycle_[side].ended() && !held())
    BeginClose(step, Ending{FirstToFinishReason(step), By::kPeer});
  Settle(step);
}

void Session::AwaitRoom(Step& step) {
  if (!lifecycle_.client().paused()) ++step.tally.pauses;
  lifecycle_.AwaitRoom();
}

void Session::Reconsider(Step& step) {
  if (lifecycle_.client().awaits_room()) {
    lifecycle_.StopAwaitingRoom();
    step.retry_held_input = true;
  }
  Settle(step);
}

// Time.

TimePoint Session::NextDeadline(const Step& step) const {
  if (teardown()) return teardown()->NextDeadline();
  TimePoint next = liveness_.NextDeadline(step);
  if (Reconnects(step)) next = std::min(next, reconnection().NextDeadline(step));
  // A move that is due waits for a quiet moment, or for its turn.
  if (const TimePoint leave_at = liveness_.waits().leave_at; leave_at != kNever) {
    next =
        std::min(next, leave_at > step.now ? leave_at : step.now + std::chrono::milliseconds(25));
  }
  return admission() ? std::min(next, admission()->ArrivalDeadline(step)) : next;
}

void Session::Check(Step& step) {
  if (teardown()) return Settle(step);
  if (const std::optional<CloseReason> reason = liveness_.Judge(step)) {
    constexpr std::string_view kStalled = "no answer within timeouts.upstream";
    const bool stalled = *reason == CloseReason::kUpstreamStalled;
    if (stalled && Reconnects(step)) {
      step.backends.Failed("it has stalled");
      BeginClose(step, reconnection().UpstreamEnded(step, StreamEnd::kUnreachable, *reason));
    } else if (!stalled || !admission() || !admission()->Retry(step, kStalled)) {
      return Close(step, {.reason = *reason, .cause = TimeoutCause(step, *reason)});
    }
    return Settle(step);
  }
  if (may_reconnect()) replay()->Prune(step);
  if (admission() && step.now >= admission()->ArrivalDeadline(step)) admission()->Arrive(step);
  for (const Side to : kSides) {
    if (step.now >= liveness_.NextPing(step, to)) relay_.Ping(step, liveness_, to);
  }
  Settle(step);
}

// What the gateway was waiting for, where the reason alone would not tell.
std::string Session::TimeoutCause(const Step& step, CloseReason reason) const {
  if (lifecycle_.phase() == Phase::kGreeting && reason == CloseReason::kHandshakeTimeout) {
    return "waiting for " + std::string(step.protocol.Awaited(true)) + ", after " +
           std::to_string(relay_.state().bytes_in) + " bytes";
  }
  const bool silence =
      reason == CloseReason::kHeartbeatTimeout || reason == CloseReason::kIdleTimeout;
  if (!silence || liveness_.state().partial_bytes + relay_.unfinished_bytes() == 0) return {};
  return "waiting for " + std::string(step.protocol.Awaited(false));
}

// Orders.

// The one way out of a session, which also reports it. Only the first ending counts.
void Session::BeginClose(Step& step, std::optional<Ending> ending) {
  if (!ending || teardown()) return;
  const bool frames_lost = may_reconnect() && reconnection().Abandon(step);
  if (frames_lost && ending->cause.empty())
    ending->cause = "frames that it had sent were not delivered";
  ForgoReconnecting(step);
  const Phase was = lifecycle_.phase();
  const TimePoint named_at = admission() ? admission()->state().named_at : kNever;
  if (ending->reason != CloseReason::kUpstreamStalled) liveness_.WithdrawProbe(step);
  EnterStage(Teardown(lifecycle_, liveness_, relay_, {}));
  teardown()->Begin(step, *ending);
  // A clean end would tell the client that what it sent had arrived.
  if (frames_lost) teardown()->ResetClient();
  const bool client_spoke = was == Phase::kTransport || relay_.state().bytes_in != 0;
  registration_.End(step, *ending, was, client_spoke, named_at);
}

void Session::ForgoReconnecting(Step& step) {
  if (extra_) extra_->reconnection.reset();
  step.replay = nullptr;
}

void Session::Close(Step& step, Ending ending) {
  const bool waited = lifecycle_.client().awaits_room();
  // The messages that are held are its last. One that has hung up has had that room already.
  if (waited && !step.host.HungUp(Side::kClient)) {
    step.host.TakeLastMessages();
    lifecycle_.StopAwaitingRoom();
    Feed(step, Side::kClient, {});
  }
  if (waited && (lifecycle_.client().awaits_room() || step.host.Unread(Side::kClient) != 0)) {
    ending.cause = "messages that it had sent were left unread";
  }
  BeginClose(step, ending);
  Settle(step);
}

void Session::Abandon(Step& step, const Ending& ending) {
  Close(step, ending);
  teardown()->Abandon(step);
}

void Session::CloseAt(TimePoint when, CloseReason reason) {
  if (lifecycle_.closing()) return;
  if (reason != CloseReason::kUpstreamDrained) return liveness_.OrderClose({when, reason});
  liveness_.LeaveAt(std::min(when, liveness_.waits().leave_at));
}

void Session::Override(Step& step, const TimeoutOverrides& overrides) {
  liveness_.Override(step.now, overrides);
  step.Retime(liveness_.waits().overrides.get());
}

Relay::Sent Session::Send(Step& step, SharedQueue& frames, std::string_view& cause) {
  const Relay::Sent sent = relay_.SendMessages(step, liveness_, frames, cause);
  if (sent == Relay::Sent::kDone) Settle(step);
  return sent;
}

// What follows every input.

void Session::Settle(Step& step) {
  while (std::exchange(step.retry_held_input, false)) {
    for (const Side from : kSides) Feed(step, from, {});
  }
  relay_.Flush(step, liveness_);
  for (bool closed = true; closed;) {
    FollowUpstream(step);
    if (!teardown() && !held() && lifecycle_.half_closed()) PassEndsOn(step);
    if (teardown()) teardown()->Settle(step);
    ApplyBackPressure(step);
    const std::optional<Ending> ending = NoticeHangUp(step);
    closed = ending.has_value();
    BeginClose(step, ending);
  }
  if (admission() && admission()->Done(step)) extra_->stage.reset();
  if (may_reconnect()) {
    replay()->Trim();
  } else if (!stage()) {
    extra_.reset();
  }
  relay_.Trim();
  liveness_.Trim();
  IDLEGATE_ASSERT(BrokenInvariant().empty());
  IDLEGATE_ASSERT(std::ranges::all_of(step.output, &std::string_view::empty, &OutputBatch::bytes));
}

// Replaces the upstream, or closes for one that is drained.
void Session::FollowUpstream(Step& step) {
  if (may_reconnect() && replay()->state().lacks_opening && !held()) ForgoReconnecting(step);
  if (Reconnects(step)) {
    BeginClose(step, reconnection().Advance(step));
    return relay_.Flush(step, liveness_);
  }
  if (step.now < liveness_.waits().leave_at || lifecycle_.upstream().link == Link::kDialling)
    return;
  const bool request = !teardown() && step.protocol.IsRequest(step.framing);
  if (!lifecycle_.running() && !request) return;
  // One that has begun to finish gets some time to do so, and a request enough for a long poll.
  const Duration patience = std::chrono::seconds(request ? 30 : lifecycle_.half_closed() ? 10 : 0);
  if (step.now < liveness_.waits().leave_at + patience) return;
  liveness_.LeaveAt(kNever);
  if (step.backends.standing() == Backends::Standing::kDraining) {
    BeginClose(step, Ending{CloseReason::kUpstreamDrained});
  }
}

void Session::PassEndsOn(Step& step) {
  bool both_done = true;
  for (const Side side : kSides) {
    if (lifecycle_.Finish(side)) step.host.Finish(side);
    both_done = both_done && lifecycle_[side].ended() && step.host.Buffered(side) == 0;
  }
  if (both_done) BeginClose(step, Ending{FirstToFinishReason(step), By::kPeer});
}

void Session::ApplyBackPressure(Step& step) {
  // Reading the client's FIN would make a message of its unfinished line, which needs room too.
  if (step.config.messages == Messages::kEvent && step.traits.fin_ends_message &&
      lifecycle_.running() && relay_.unfinished_bytes() != 0 &&
      step.host.HungUp(Side::kClient) == StreamEnd::kClean && !step.host.MayPublish()) {
    AwaitRoom(step);
  }
  for (const Side side : kSides) {
    const Endpoint& endpoint = lifecycle_[side];
    const bool discarded = !Relays(side) || (side == Side::kClient && IsRefused(step));
    const bool blocked = endpoint.connected() && !endpoint.ended() && !discarded &&
                         back_pressure::Blocks(step, side, assembling());
    if (blocked == endpoint.paused()) continue;
    if (blocked) {
      lifecycle_.Pause(side);
      ++step.tally.pauses;
    } else {
      lifecycle_.Resume(side);
      if (side == Side::kUpstream) liveness_.UpstreamResumed(step);
    }
  }
  liveness_.FollowClientPause(step);
}

// Acts on the client's FIN or reset as soon as it has arrived, however much is unread before it.
std::optional<Ending> Session::NoticeHangUp(Step& step) {
  if (!lifecycle_.running()) return admission() ? admission()->NoticeHangUp(step) : std::nullopt;
  const Endpoint& client = lifecycle_.client();
  if (client.ended() || lifecycle_.upstream().end_announced) {
    registration_.ClientLeft(step, FirstToFinishReason(step));
  }
  const std::optional<StreamEnd> how =
      client.paused() ? step.host.HungUp(Side::kClient) : std::nullopt;
  if (!how) return std::nullopt;
  Ending ending = EndingByPeer(step, Side::kClient, *how);
  ending.drains_client = true;
  if (client.broken() && step.config.relayed() && !held()) return ending;
  // After a FIN it may still be reading, and its messages must be published before its close.
  registration_.ClientLeft(step, ending.reason);
  return std::nullopt;
}

}  // namespace idlegate
