#include "server/session/session.h"

#include <algorithm>
#include <utility>

#include "server/net/assert.h"
#include "server/session/back_pressure.h"

namespace idlegate {
namespace {

using By = Ending::By;
using Stop = Relay::Progress::Stop;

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
    stage_ = std::make_unique<Stage>(Teardown(lifecycle_, liveness_, relay_, *state.teardown));
  } else if (state.admission) {
    stage_ = std::make_unique<Stage>(
        Admission(lifecycle_, liveness_, relay_, registration_, std::move(*state.admission)));
  }
}

Session::State Session::Save() const {
  State state{id_, lifecycle_.state(), liveness_.state(), relay_.state(), registration_.state()};
  if (admission()) state.admission.Get() = admission()->state();
  if (teardown()) state.teardown.Get() = teardown()->state();
  return state;
}

std::string_view Session::BrokenInvariant() const {
  const Phase phase = lifecycle_.phase();
  if (lifecycle_.closing() != (teardown() != nullptr)) return "only a closing session is torn down";
  if (!stage_ && !live()) return "a session that is not open has no admission";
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
  return lifecycle_.BrokenInvariant();
}

bool Session::assembling() const {
  constexpr size_t kSmallHolding = 4096;
  return relay_.unfinished_bytes() > kSmallHolding && lifecycle_.clients_turn();
}

Step Session::BeginStep(const Policy& policy, Host& host, OutputBatches& output,
                        TimePoint now) const {
  const ProtocolState& framing = relay_.state().framing;
  return {id_,  lifecycle_, framing, policy,
          host, output,     now,     policy.TimingFor(framing, liveness_.waits().overrides.get())};
}

// The way in.

// Load balancers check health with a bare header, so that does not count as the client speaking.
void Session::ProxyHeaderRead(const std::optional<Address>& source) {
  lifecycle_.Enter(Phase::kAccepted);
  if (source) registration_.set_address(*source);
}

void Session::TransportReady(Step& step, std::string certificate_name) {
  BeginClose(step, admission()->TransportReady(step, std::move(certificate_name)));
  Settle(step);
}

void Session::CreditHandshake(Step& step, Duration lost) {
  liveness_.CreditHandshake(step.now, lost);
}

void Session::Authorized(Step& step, bool admitted, const std::optional<std::string>& identity,
                         const TimeoutOverrides& overrides) {
  if (lifecycle_.phase() != Phase::kAuthorizing) return;
  if (admitted && overrides != TimeoutOverrides{}) Override(step, overrides);
  BeginClose(step, admission()->Authorized(step, admitted, identity));
  Settle(step);
}

void Session::Claimed(Step& step, bool granted) {
  BeginClose(step, admission()->Claimed(step, granted));
  Settle(step);
}

void Session::AskAgain(Step& step) const {
  if (lifecycle_.phase() == Phase::kAuthorizing) step.host.Authorize(*admission()->state().opening);
  if (lifecycle_.phase() == Phase::kClaiming) step.host.Claim();
}

void Session::UpstreamConnected(Step& step) {
  lifecycle_.Connected();
  liveness_.UpstreamConnected(step);
  if (admission()) admission()->UpstreamConnected(step);
  Settle(step);
}

void Session::DialFailed(Step& step, const Ending& ending) {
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
      return from == Side::kUpstream || step.traits.talks_before_answer;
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
  Feed(step, from, bytes);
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
    if (progress.frames) return RelayFrames(step, from, input.first(progress.taken));
    BeginClose(step, progress.ending);
    return progress.taken;
  }
  if (phase == Phase::kRefusing) {
    if (client) return input.size();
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
  HalfClose(step, from);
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

void Session::End(Step& step, Side from, StreamEnd how, std::string_view cause) {
  const bool client = from == Side::kClient;
  const bool clean = how == StreamEnd::kClean;
  Ending ending = EndingByPeer(step, from, how);
  ending.cause = cause;
  const std::string held = relay_.TakeHeld(from);
  if (lifecycle_.running() || (client && teardown() && Relays(from))) {
    const Relay::Progress progress = relay_.LastBytes(step, liveness_, from, held, clean);
    if (progress.stop == Stop::kBrokenRule) RuleBroken(step, from, progress);
  }
  relay_.Flush(step, liveness_);
  clean ? HalfClose(step, from) : lifecycle_.Break(from);
  lifecycle_.End(from);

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
  if (lifecycle_[side].ended()) BeginClose(step, Ending{FirstToFinishReason(step), By::kPeer});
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
  const TimePoint next = liveness_.NextDeadline(step);
  return admission() ? std::min(next, admission()->ArrivalDeadline(step)) : next;
}

void Session::Check(Step& step) {
  if (teardown()) return Settle(step);
  if (const std::optional<CloseReason> reason = liveness_.Judge(step)) {
    return Close(step, {.reason = *reason, .cause = TimeoutCause(step, *reason)});
  }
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
void Session::BeginClose(Step& step, const std::optional<Ending>& ending) {
  if (!ending || teardown()) return;
  const Phase was = lifecycle_.phase();
  const TimePoint named_at = admission() ? admission()->state().named_at : kNever;
  if (ending->reason != CloseReason::kUpstreamStalled) liveness_.WithdrawProbe(step);
  stage_ = std::make_unique<Stage>(Teardown(lifecycle_, liveness_, relay_, {}));
  teardown()->Begin(step, *ending);
  const bool client_spoke = was == Phase::kTransport || relay_.state().bytes_in != 0;
  registration_.End(step, *ending, was, client_spoke, named_at);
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
  if (!lifecycle_.closing()) liveness_.OrderClose({when, reason});
}

void Session::Override(Step& step, const TimeoutOverrides& overrides) {
  liveness_.Override(step.now, overrides);
  step.timing = step.policy.TimingFor(step.framing, liveness_.waits().overrides.get());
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
    if (!teardown() && lifecycle_.half_closed()) PassEndsOn(step);
    if (teardown()) teardown()->Settle(step);
    ApplyBackPressure(step);
    const std::optional<Ending> ending = NoticeHangUp(step);
    closed = ending.has_value();
    BeginClose(step, ending);
  }
  if (admission() && admission()->Done(step)) stage_.reset();
  relay_.Trim();
  liveness_.Trim();
  IDLEGATE_ASSERT(BrokenInvariant().empty());
  IDLEGATE_ASSERT(std::ranges::all_of(step.output, &std::string_view::empty, &OutputBatch::bytes));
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
    const bool discarded =
        !Relays(side) || (side == Side::kClient && lifecycle_.phase() == Phase::kRefusing);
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
  if (client.broken() && step.config.relayed()) return ending;
  // After a FIN it may still be reading, and its messages must be published before its close.
  registration_.ClientLeft(step, ending.reason);
  return std::nullopt;
}

}  // namespace idlegate
