#include "server/worker/pump.h"

#include <algorithm>

namespace idlegate {
namespace {

// A deadline that is noticed this late shows a stall of the gateway.
constexpr Duration kStall = std::chrono::milliseconds(10);
// A socket that still has more after this many reads is not silent in any sense.
constexpr int kReadsBeforeVerdict = 4;

// Most far deadlines have moved by the time they come. Setting them a little early, on a grid,
// lets many connections share one of the timer's buckets and one wake-up.
TimePoint Coarsened(TimePoint deadline, TimePoint now) {
  constexpr Duration kGrid = std::chrono::milliseconds(32);
  return deadline - now > 2 * kGrid ? deadline - deadline.time_since_epoch() % kGrid : deadline;
}

bool Needless(const Wire& wire) {
  return wire.charged == 0 && !wire.dialling && !wire.destination && !wire.tls[Side::kClient] &&
         !wire.tls[Side::kUpstream];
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
  Gate& gate = binding.listener->port->gate;
  gate.Leave();
  if (connection.address_counted) gate.LeaveAddress(connection.session.address);
  if (connection.wire && connection.wire->charged != 0) {
    context.buffered -= static_cast<int64_t>(connection.wire->charged);
    context.commons.buffered -= static_cast<int64_t>(connection.wire->charged);
  }
  context.commons.descriptors -= binding.listener->descriptors_each();
  --context.gauges().connections;
  if (--binding.connections == 0) context.binding_emptied = true;
  context.loop->timer().DelTimeout(connection);
  context.table.Remove(connection);
}

void Pump::Enqueue(Context& context, Connection& connection) {
  if (connection.queued) return;
  connection.queued = true;
  context.ready.push_back(context.table.RefOf(connection));
}

void Pump::Run() {
  AdvanceDial(context_, connection_, machine_);
  for (const Side side : kSides) Flush(side);
  for (const Side side : kSides) Read(side);
  Conclude();
}

void Pump::RunHandshake() {
  may_handshake_ = true;
  // Its turn may come before its timer does, which would then see a silent client.
  if (connection_.session.phase == Phase::kTransport) {
    const liveness::Verdict verdict = machine_.NextVerdict();
    if (machine_.now() >= verdict.at) machine_.RestartHandshakeClock();
  }
  Run();
}

void Pump::RunDeadline() {
  // The verdict goes by a time from before the reads: a stall after them is not silence.
  const TimePoint now = machine_.now();
  const liveness::Verdict verdict = machine_.NextVerdict();
  if (now >= verdict.at) HearOut(verdict);
  if (Dialling* dial = connection_.dialling(); dial != nullptr && now >= dial->deadline) {
    dial->overdue = true;
    may_handshake_ = true;
    if (dial->state == Dialling::State::kSecuring)
      connection_.flags[Side::kUpstream].readable = true;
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

void Pump::HearOut(const liveness::Verdict& verdict) {
  const bool handshake = verdict.reason == CloseReason::kHandshakeTimeout;
  if (handshake && connection_.queued_for_handshake) return machine_.RestartHandshakeClock();
  const bool stalled = machine_.now() - verdict.at > kStall;
  for (const Side side : kSides) {
    Flush(side);
    // Nothing from the upstream can speak for the client.
    if (side == Side::kUpstream && verdict.reason == CloseReason::kHeartbeatTimeout) return;
    Intake input = intake(side);
    for (int read = 0; read < kReadsBeforeVerdict && input.Wanted(); ++read) {
      if ((read != 0 && !input.HasInput()) || !input.Read()) break;
      // The client could not go on without the gateway's reply.
      if (handshake && stalled && !connection_.session.opened) machine_.RestartHandshakeClock();
    }
  }
}

void Pump::Flush(Side side) {
  if (!connection_.wire || !host_.channel(side).Flush()) return;
  ++context_.commons.buffer_progress;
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
  Charge();
  TimePoint deadline = machine_.NextDeadline();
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
  if (tally.output_advanced && connection_.wire && connection_.wire->charged != 0) {
    ++context_.commons.buffer_progress;
  }
}

void Pump::Charge() {
  const Session& session = connection_.session;
  if (!connection_.wire && !session.extra && !session.awaits_room) return;
  const size_t holding = host_.Buffered(Side::kClient) + host_.Buffered(Side::kUpstream) +
                         (session.extra ? session.extra->bytes() : 0) +
                         (connection_.wire ? connection_.wire->proxy_header.size() : 0);
  const size_t charged = connection_.wire ? connection_.wire->charged : 0;
  if (holding != charged) {
    const int64_t change = static_cast<int64_t>(holding) - static_cast<int64_t>(charged);
    connection_.OwnWire().charged = holding;
    context_.buffered += change;
    context_.commons.buffered += change;
  }
  if (connection_.wire && Needless(*connection_.wire)) connection_.wire.reset();

  if (machine_.tally().pressed && !connection_.parked) {
    connection_.parked = true;
    (session.awaits_room ? context_.awaiting_sinks : context_.awaiting_memory)
        .push_back(context_.table.RefOf(connection_));
  }
}

}  // namespace idlegate
