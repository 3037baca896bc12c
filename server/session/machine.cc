#include "server/session/machine.h"

#include <algorithm>
#include <utility>

#include "server/session/handshake.h"
#include "server/session/hang_up.h"
#include "server/session/output.h"
#include "server/session/output_watch.h"
#include "server/session/pings.h"
#include "server/session/relay.h"

namespace idlegate {
namespace {

bool Unused(const SessionExtra& extra) {
  return extra.bytes() == 0 && !extra.sides[Side::kClient].watch.active &&
         !extra.sides[Side::kUpstream].watch.active && !extra.opening && !extra.overrides &&
         !extra.ping_wait && extra.slow_since == kNever && extra.paused_at == kNever &&
         extra.close_at == kNever && extra.upstream_asked == kNever && extra.named_at == kNever &&
         !extra.departure;
}

std::string TakeHeld(Session& session, Side from) {
  std::string held;
  if (session.extra) held.swap(session.extra->sides[from].held);
  return held;
}

}  // namespace

void Machine::Accepted(const Address& address) {
  Session& session = step_.session;
  session.address = address;
  session.accepted = session.heard = session.data = session.client_data = step_.now;
  session.client().attached = session.client().connected = true;
}

void Machine::TransportReady(std::string certificate_name) {
  // Load balancers check health with a bare header or TLS handshake, which is still a probe.
  step_.session.spoke = false;
  handshake::TransportReady(step_, std::move(certificate_name));
  Finish();
}

void Machine::Authorized(bool admitted, const std::optional<std::string>& identity,
                         const TimeoutOverrides& overrides) {
  if (step_.session.phase != Phase::kAuthorizing) return;
  if (admitted && overrides != TimeoutOverrides{}) Override(overrides);
  handshake::Authorized(step_, admitted, identity);
  Finish();
}

void Machine::Claimed(bool granted) {
  handshake::Claimed(step_, granted);
  Finish();
}

void Machine::UpstreamConnected() {
  Session& session = step_.session;
  session.upstream().connected = true;
  if (session.phase == Phase::kAnswer) session.heard = step_.now;
  if (session.upstream_sent.set()) {
    session.data = step_.now;
    output_watch::Written(step_, Side::kUpstream);
  }
  session.upstream_sent = step_.now;
  if (session.phase == Phase::kRunning && !session.identity.empty()) lifecycle::Open(step_);
  Finish();
}

void Machine::DialFailed(const lifecycle::Ending& ending) {
  Session& session = step_.session;
  const bool bytes_lost = step_.host.Buffered(Side::kUpstream) != 0;
  session.upstream().gone = session.upstream().finished = true;
  lifecycle::Close(step_, ending);
  // A clean end would tell the client that what it sent had arrived.
  if (bytes_lost && !session.client().told_last) session.extra->sides[Side::kClient].cut = true;
  Finish();
}

// Whether the phase has any use for this side's bytes yet.
bool Machine::Listens(Side from) const {
  switch (step_.session.phase) {
    case Phase::kTransport:
      return from == Side::kClient;
    case Phase::kGreeting:
      return from == Side::kClient || !step_.traits.awaits_answer;
    case Phase::kAuthorizing:
    case Phase::kClaiming:
      return false;
    case Phase::kAnswer:
      return from == Side::kUpstream || step_.traits.talks_before_answer;
    case Phase::kRefusing:
    case Phase::kRunning:
    case Phase::kClosing:
      break;
  }
  return true;
}

bool Machine::WantsInput(Side from) const {
  const Link& link = step_.session.links[from];
  return link.connected && !link.finished && !link.paused && Listens(from);
}

size_t Machine::Consume(Side from, std::span<char> input) {
  Session& session = step_.session;
  if (!Listens(from)) return 0;
  if (from == Side::kClient) {
    if (session.phase == Phase::kGreeting) return handshake::Greeting(step_, input);
    if (session.phase == Phase::kRefusing) return input.size();
    if (session.phase == Phase::kRunning) lifecycle::Arrive(step_);
  } else {
    if (session.phase == Phase::kAnswer) return handshake::Answer(step_, input);
    if (session.phase == Phase::kRefusing) session.heard = step_.now;
  }
  return relay::Frames(step_, from, input);
}

// Offers what was held from earlier reads together with `bytes`, and holds what is still undecided.
void Machine::Feed(Side from, std::span<char> bytes) {
  Session& session = step_.session;
  std::string joined = TakeHeld(session, from);
  if (!joined.empty()) bytes = joined.append(bytes.data(), bytes.size());
  size_t taken = 0;
  while (taken < bytes.size()) {
    const Phase phase = session.phase;
    const size_t size = Consume(from, bytes.subspan(taken));
    taken += size;
    if (size == 0 && session.phase == phase) break;
  }
  output::Flush(step_);
  if (taken == bytes.size()) return;
  std::string& held = session.Extra().sides[from].held;
  if (taken == 0 && !joined.empty()) {
    held.swap(joined);
  } else {
    held.assign(bytes.data() + taken, bytes.size() - taken);
  }
}

void Machine::Receive(Side from, std::span<char> bytes) {
  Session& session = step_.session;
  if (from == Side::kClient) {
    session.spoke = true;
    session.bytes_in += bytes.size();
    step_.tally.bytes_in += bytes.size();
  } else {
    pings::UpstreamHeard(step_);
  }
  Feed(from, bytes);
  Finish();
}

void Machine::Trickle(Side from, size_t size) {
  Session& session = step_.session;
  if (from == Side::kUpstream) {
    pings::UpstreamHeard(step_);
  } else if (session.phase == Phase::kTransport) {
    session.spoke = true;
  } else if (session.phase == Phase::kRunning) {
    relay::PartOfFrame(step_, step_.traits.unframed ? relay::kBytesThatCount : size);
  } else if (session.phase == Phase::kClosing) {
    session.client_data = step_.now;
  }
  // TLS may have answered them, and that output needs its bound too.
  if (step_.host.Buffered(from) != 0) output_watch::Written(step_, from);
  Finish();
}

bool Machine::MayBypass(Side from) const {
  const Session& session = step_.session;
  const Side to = Other(from);
  return step_.traits.unframed && session.live() && session.links[to].connected &&
         output::Accepts(step_, to) && step_.host.Buffered(to) == 0;
}

void Machine::Bypassed(Side from, size_t size) {
  Session& session = step_.session;
  step_.tally.data = true;
  session.data = step_.now;
  if (from == Side::kClient) {
    session.heard = session.client_data = step_.now;
    session.bytes_in += size;
    step_.tally.bytes_in += size;
  } else {
    session.bytes_out += size;
    step_.tally.bytes_out += size;
  }
  output_watch::Written(step_, Other(from));
  Finish();
}

void Machine::End(Side from, StreamEnd how, std::string_view cause) {
  using By = lifecycle::Ending::By;
  Session& session = step_.session;
  Link& link = session.links[from];
  const bool clean = how == StreamEnd::kClean;
  const CloseReason reason = how == StreamEnd::kGarbled ? CloseReason::kProtocolError
                                                        : lifecycle::FirstReason(step_, from, how);
  const std::string held = TakeHeld(session, from);
  const bool draining =
      session.phase == Phase::kClosing && from == Side::kClient && session.Relays(from);
  if (session.phase == Phase::kRunning || draining) relay::LastBytes(step_, from, held, clean);
  output::Flush(step_);
  if (clean) lifecycle::Finishing(step_, from);
  link.finished = true;
  link.gone = link.gone || !clean;

  const bool passes_on =
      session.phase == Phase::kRunning ||
      (from == Side::kClient ? session.phase == Phase::kAnswer || session.phase == Phase::kRefusing
                             : session.phase == Phase::kGreeting);
  if (session.phase == Phase::kClosing) {
    if (from == Side::kUpstream && session.owes_farewell) lifecycle::FinishFarewell(step_);
    if (draining) {
      session.upstream().sealed = true;
      if (session.upstream().told_last) session.extra->sides[Side::kUpstream].cut = false;
    }
  } else if (!clean) {
    lifecycle::Close(step_, {reason, By::kReset, cause});
  } else if (passes_on && session.upstream().attached && !link.gone) {
    session.links[Other(from)].sealed = true;
  } else {
    lifecycle::Close(
        step_, {session.phase == Phase::kRefusing ? CloseReason::kDenied : reason, By::kPeer});
  }
  Finish();
}

void Machine::Gone(Side side) {
  Session& session = step_.session;
  Link& link = session.links[side];
  link.gone = true;
  link.unconfirmed = false;
  if (session.extra) session.extra->sides[side].watch = {};
  if (link.finished) {
    lifecycle::Close(step_, {lifecycle::PeersReason(step_, CloseReason::kClientClosed),
                             lifecycle::Ending::By::kPeer});
  }
  Finish();
}

void Machine::Reconsider() {
  step_.replay = step_.session.awaits_room;
  step_.session.awaits_room = false;
  Finish();
}

PerSide<bool> Machine::Check() {
  const Session& session = step_.session;
  const bool client_before = session.asked.set();
  const bool upstream_before = session.upstream_asked() != kNever;
  liveness::Check(step_);
  Finish();
  return {{!client_before && session.asked.set(),
           !upstream_before && session.upstream_asked() != kNever}};
}

void Machine::Asked(Side side, TimePoint now) {
  step_.now = now;
  if (side == Side::kClient) return pings::Asked(step_);
  step_.session.extra->upstream_asked = now;
}

void Machine::Close(const lifecycle::Ending& ending) {
  lifecycle::Close(step_, ending);
  Finish();
}

void Machine::CloseAt(TimePoint when, CloseReason reason) {
  if (step_.session.phase == Phase::kClosing) return;
  SessionExtra& extra = step_.session.Extra();
  if (when >= extra.close_at) return;
  extra.close_at = when;
  extra.close_reason = reason;
}

void Machine::Abandon() { lifecycle::Abandon(step_); }

void Machine::Override(const TimeoutOverrides& overrides) {
  auto& own = step_.session.Extra().overrides;
  if (!own) own = std::make_shared<TimeoutOverrides>();
  for (size_t i = 0; i < overrides.size(); ++i) {
    if (overrides[i]) (*own)[i] = overrides[i];
  }
  if (overrides[kLifetimeOverride]) step_.session.extra->lifetime_from = step_.now;
  step_.Retime();
}

void Machine::Touch() { step_.session.data = step_.session.client_data = step_.now; }

Machine::Sent Machine::Send(std::string_view body, std::string_view& cause) {
  std::string frame;
  cause = step_.protocol.Message(step_.session.framing, body, frame);
  if (!cause.empty()) return Sent::kRefused;
  SharedQueue frames;
  frames.Append(frame);
  return Send(frames, cause);
}

Machine::Sent Machine::Send(SharedQueue& frames, std::string_view& cause) {
  // At `max_buffered`, a client for which nothing waits is still sent this much.
  constexpr size_t kSmallMessage = 4096;
  if (!output::Accepts(step_, Side::kClient)) {
    cause = "the stream to this client has ended";
    return Sent::kRefused;
  }
  const size_t buffered = step_.host.Buffered(Side::kClient);
  const bool waits = buffered != 0 || output::Deferred(step_.session) != 0;
  if (!waits && frames.size() > kSmallMessage && step_.host.Congested()) {
    cause = "max_buffered is reached";
    return Sent::kBusy;
  }
  if (buffered >= output::kReplyHighWater || (waits && step_.host.Congested()) ||
      !output::InsertMessages(step_, frames)) {
    cause = "too much already waits for this client";
    return Sent::kBusy;
  }
  step_.session.data = step_.now;
  Finish();
  return Sent::kDone;
}

void Machine::Finish() {
  Session& session = step_.session;
  while (std::exchange(step_.replay, false)) {
    for (const Side from : kSides) Feed(from, {});
  }
  output::Flush(step_);
  do {
    lifecycle::Settle(step_);
    back_pressure::Apply(step_);
  } while (hang_up::Notice(step_));
  if (session.extra && session.phase != Phase::kClosing && Unused(*session.extra)) {
    session.extra.reset();
  }
}

}  // namespace idlegate
