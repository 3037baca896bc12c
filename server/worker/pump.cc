#include "server/worker/pump.h"

#include <algorithm>

#include "server/worker/overdraft.h"
#include "server/worker/sender_queue.h"

namespace idlegate {
namespace {

// Most pauses are over sooner, and are not worth the calls that turn the kernel's probes on.
constexpr Duration kLongPause = std::chrono::seconds(1);
// A socket that still has more after this many reads is not silent in any sense.
constexpr int kReadsBeforeVerdict = 4;

// Most far deadlines have moved by the time they come. Setting them a little early, on a grid,
// lets many connections share one of the timer's buckets and one wake-up.
TimePoint Coarsened(TimePoint deadline, TimePoint now) {
  constexpr Duration kGrid = std::chrono::milliseconds(32);
  return deadline - now > 2 * kGrid ? deadline - deadline.time_since_epoch() % kGrid : deadline;
}

bool Needless(const Wire& wire) {
  return wire.charged == 0 && !wire.probing && !wire.awaits_memory && !wire.in_last_senders &&
         !wire.dialling && !wire.destination && !wire.tls[Side::kClient] &&
         !wire.tls[Side::kUpstream];
}

void SetCharge(Context& context, Connection& connection, size_t holding) {
  const size_t charged = connection.wire ? connection.wire->charged : 0;
  if (holding == charged) return;
  const int64_t change = static_cast<int64_t>(holding) - static_cast<int64_t>(charged);
  connection.OwnWire().charged = holding;
  context.buffered += change;
  context.commons.buffered += change;
  if (holding == 0 || charged == 0) context.commons.holders += holding == 0 ? -1 : 1;
}

}  // namespace

void Pump::OnTimer(TimerNode& node) {
  auto& connection = static_cast<Connection&>(node);
  Pump pump(connection.binding().context, connection);
  pump.host_.DeferCloses();
  pump.RunDeadline();
}

void Pump::Remove(Context& context, Connection& connection) {
  Binding& binding = connection.binding();
  binding.listener->port->limiter.Leave();
  if (connection.address_admitted) {
    LeaveAddressLimits(context, *binding.listener, connection.session.address,
                       connection.address_counted);
  }
  SetCharge(context, connection, 0);
  context.commons.descriptors -= binding.listener->descriptors_each();
  --context.gauges().connections;
  if (--binding.connections == 0) context.binding_emptied = true;
  context.loop->timer().DelTimeout(connection);
  context.table.Remove(connection);
}

void Pump::Enqueue(Context& context, Connection& connection) {
  if (connection.queued) return;
  connection.queued = true;
  const ConnectionRef ref = context.table.RefOf(connection);
  if (connection.flags[Side::kClient].input == Input::kEnd && context.commons.congested() &&
      back_pressure::Assembling(connection.session)) {
    context.leaving.push_front(ref);
  } else {
    context.ready.push_back(ref);
  }
}

void Pump::Run() {
  const Session& session = connection_.session;
  AdvanceDial(context_, connection_, machine_);
  for (const Side side : kSides) Flush(side);
  const bool unread = !machine_.WantsInput(Side::kClient) || session.upstream().paused ||
                      (session.extra && host_.HungUp(Side::kClient));
  if (unread && !session.released()) machine_.Reconsider();
  const bool asked = session.upstream_asked() != kNever;
  for (const Side side : kSides) Read(side);
  if (!asked && session.upstream_asked() != kNever) {
    machine_.Asked(Side::kUpstream, context_.kernel.Now());
  }
  Conclude();
}

void Pump::RunHandshake() {
  may_handshake_ = true;
  machine_.now() >= machine_.NextVerdict().at ? RunDeadline() : Run();
}

void Pump::CloseIfStuck() {
  const TimePoint now = machine_.now();
  HearOut(CloseReason::kOverloaded);
  if (!connection_.session.released()) machine_.LookAtOutput();
  if (now >= machine_.StuckAt()) return CloseAsOverloaded("it stood still at max_buffered");
  Conclude();
}

void Pump::CloseAsOverloaded(std::string_view cause) {
  machine_.Close({.reason = CloseReason::kOverloaded, .cause = cause});
  machine_.Abandon();
  Conclude();
}

// Its bytes may prove that it was in time, and only the budget for handshakes may read them.
bool Pump::VerdictAwaitsHandshake() const {
  if (!connection_.queued_for_handshake) return false;
  const liveness::Verdict verdict = machine_.NextVerdict();
  return verdict.reason == CloseReason::kHandshakeTimeout && machine_.now() >= verdict.at;
}

void Pump::RunDeadline() {
  if (VerdictAwaitsHandshake()) return Conclude();
  // The verdict goes by a time from before the reads: a stall after them is not silence.
  const TimePoint now = machine_.now();
  const liveness::Verdict verdict = machine_.NextVerdict();
  if (now >= verdict.at) HearOut(verdict.reason);
  if (Dialling* dial = connection_.dialling(); dial != nullptr && now >= dial->deadline) {
    dial->overdue = true;
    may_handshake_ = true;
    if (dial->state == Dialling::State::kSecuring)
      connection_.flags[Side::kUpstream].Expect(Input::kSome);
    Read(Side::kUpstream);
  }
  machine_.set_now(now);
  const PerSide<bool> asked = machine_.Check();
  for (const Side side : kSides) {
    if (asked[side]) machine_.Asked(side, context_.kernel.Now());
  }
  Conclude();
}

void Pump::KeepAliveIfUnwatched() {
  const ListenerConfig& config = connection_.binding().config();
  const Timing& timing = machine_.timing();
  const bool unwatched =
      connection_.session.half_closed() ? timing.half_close == kOff : timing.heartbeat == kOff;
  if (unwatched && config.client_keepalive == kOff && config.upstream_keepalive != kOff &&
      connection_.fds[Side::kClient] >= 0) {
    context_.kernel.KeepAlive(connection_.fds[Side::kClient], config.upstream_keepalive);
  }
}

// Bytes that wait unread cannot tell whether their sender has vanished since, but the kernel can.
// Returns when to call again.
TimePoint Pump::ProbeIfUnheard() {
  const ListenerConfig& config = connection_.binding().config();
  const Duration heartbeat = machine_.timing().heartbeat;
  const int fd = connection_.fds[Side::kClient];
  if (fd < 0 || config.upstream_keepalive == kOff) return kNever;
  const TimePoint due =
      heartbeat != kOff ? After(connection_.session.unheard_since(), kLongPause) : kNever;
  const bool wanted = machine_.now() >= due;
  if (wanted != (connection_.wire && connection_.wire->probing)) {
    connection_.OwnWire().probing = wanted;
    // The probes take as long as the silence before them.
    context_.kernel.KeepAlive(fd, wanted ? heartbeat / 2 : config.client_keepalive);
    if (!wanted) KeepAliveIfUnwatched();
  }
  return wanted ? kNever : due;
}

void Pump::HearOut(CloseReason verdict) {
  for (const Side side : kSides) Flush(side);
  if (connection_.session.client().paused) {
    // Its event may not have been dispatched yet.
    connection_.flags[Side::kClient].Expect(Input::kSome);
    machine_.Reconsider();
  }
  for (const Side side : kSides) {
    // Nothing from the upstream can speak for the client.
    if (side == Side::kUpstream && verdict == CloseReason::kHeartbeatTimeout) return;
    Intake input = intake(side);
    for (int read = 0; read < kReadsBeforeVerdict && input.Wanted(); ++read) {
      if ((read != 0 && !input.HasInput()) || !input.Read()) break;
    }
  }
}

void Pump::Flush(Side side) {
  if (!connection_.wire || !host_.channel(side).Flush()) return;
  context_.talk_this_turn = true;
  machine_.Reconsider();
}

void Pump::Read(Side side) {
  Intake input = intake(side);
  if (!input.HasInput() || !input.Wanted()) return;
  if (!input.Handshaking() || may_handshake_) {
    input.Read();
  } else if (!connection_.queued_for_handshake) {
    connection_.queued_for_handshake = true;
    // One that has begun holds much memory, so it goes before those that have not.
    const bool begun = connection_.tls(side) != nullptr;
    context_.handshakes.insert(begun ? context_.handshakes.begin() : context_.handshakes.end(),
                               context_.table.RefOf(connection_));
  }
}

void Pump::Conclude() {
  Session& session = connection_.session;
  AdvanceDial(context_, connection_, machine_);
  // Telling the session of one broken side can lead to a write that finds the other broken.
  for (const Side side : {Side::kClient, Side::kUpstream, Side::kClient}) {
    const Link& link = session.links[side];
    if (connection_.flags[side].broken != Break::kNone && link.connected && !link.gone) {
      machine_.Gone(side);
    }
  }
  Count();
  if (session.released()) return Remove(context_, connection_);
  if (!was_half_closed_ && session.half_closed()) KeepAliveIfUnwatched();

  for (const Side side : kSides) {
    host_.channel(side).SendWantedFin();
    const Intake input = intake(side);
    if (input.HasInput() && input.Wanted() && !connection_.queued_for_handshake) {
      Enqueue(context_, connection_);
    }
  }
  TimePoint deadline = ProbeIfUnheard();
  Charge();
  if (!VerdictAwaitsHandshake()) deadline = std::min(deadline, machine_.NextDeadline());
  if (const Dialling* dial = connection_.dialling()) deadline = std::min(deadline, dial->deadline);
  if (deadline == kNever) {
    context_.loop->timer().DelTimeout(connection_);
  } else {
    context_.loop->timer().Refresh(connection_, Coarsened(deadline, machine_.now()));
  }
}

void Pump::Count() {
  const Tally& tally = machine_.tally();
  ListenerStats& stats = connection_.binding().stats;
  stats.bytes_in.Add(static_cast<int64_t>(tally.bytes_in));
  stats.bytes_out.Add(static_cast<int64_t>(tally.bytes_out));
  stats.heartbeats_in.Add(tally.heartbeats_in);
  stats.heartbeats_out.Add(tally.heartbeats_out);
  stats.heartbeats_dropped.Add(tally.heartbeats_dropped);
  stats.pauses.Add(tally.pauses);
  if (tally.round_trip) stats.round_trip.Record(*tally.round_trip);
  if (tally.reap_lateness) stats.reap_lateness.Record(*tally.reap_lateness);
  if (tally.heartbeats_in != 0) ++context_.beating_this_turn;
  if (tally.data) context_.talk_this_turn = true;
}

void Pump::Charge() {
  const Session& session = connection_.session;
  if (!connection_.wire && !session.extra && !session.awaits_room) return;
  const size_t holding = host_.channel(Side::kClient).OwnMemory() +
                         host_.Buffered(Side::kUpstream) +
                         (session.extra ? session.extra->bytes() : 0) +
                         (connection_.wire ? connection_.wire->proxy_header.size() : 0);
  SetCharge(context_, connection_, holding);
  if (connection_.wire && Needless(*connection_.wire)) connection_.wire.reset();

  if (machine_.tally().pressed) Park();
}

void Pump::Park() {
  const ConnectionRef ref = context_.table.RefOf(connection_);
  if (connection_.session.awaits_room) {
    if (!host_.HasLastMessages()) return sender_queue::Join(context_, connection_);
    if (!std::exchange(connection_.OwnWire().in_last_senders, true))
      context_.last_senders.push_back(ref);
    return;
  }
  Wire& wire = connection_.OwnWire();
  if (!std::exchange(wire.awaits_memory, true)) context_.awaiting_memory.push_back(ref);
  if (Overdraft::Wanted(connection_) && !std::exchange(wire.awaits_overdraft, true)) {
    context_.awaiting_overdraft.push_back(ref);
  }
}

}  // namespace idlegate
