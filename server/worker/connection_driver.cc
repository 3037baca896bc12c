#include "server/worker/connection_driver.h"

#include <algorithm>
#include <bit>

#include "server/net/assert.h"

namespace idlegate {
namespace {

// Most pauses are over sooner, and are not worth the calls that turn keepalive on.
constexpr Duration kLongPause = std::chrono::seconds(1);
// A socket that still has more after this many reads is not silent in any sense.
constexpr int kReadsBeforeVerdict = 4;

// Most far deadlines have moved by the time they come. Setting them a little early, on a grid,
// lets many connections share one of the timer's buckets and one wake-up. The grid grows with the
// distance, so that no timeout, however long, fills more than about a thousand buckets.
TimePoint Coarsened(TimePoint deadline, TimePoint now) {
  constexpr Duration kFinest = std::chrono::milliseconds(32);
  const Duration distance = deadline - now;
  if (distance <= 2 * kFinest) return deadline;
  const auto steps = std::max<uint64_t>(distance / (512 * kFinest), 1);
  return deadline -
         deadline.time_since_epoch() % (kFinest * static_cast<int64_t>(std::bit_floor(steps)));
}

}  // namespace

Connection& ConnectionDriver::Add(Binding& binding, Session::State state) {
  Connection& connection = binding.worker.table.Add(&OnTimer, std::move(state));
  connection.binding = &binding;
  Bindings::Join(binding);
  binding.stats.held.Add(connection.session.held() ? 1 : 0);
  binding.worker.memory.Keep(connection.KeptBytes());
  return connection;
}

PerSide<int> ConnectionDriver::Remove() {
  const PerSide<int> descriptors{{host_.Detach(Side::kClient), host_.Detach(Side::kUpstream)}};
  worker_.limits.Leave(connection_);
  worker_.memory.Charge(connection_, 0);
  CountHolding(false, 0);
  --worker_.load.connections;
  worker_.bindings.Leave(*connection_.binding);
  worker_.loop->timer().DelTimeout(connection_);
  worker_.table.Remove(connection_);
  return descriptors;
}

void ConnectionDriver::OnTimer(TimerNode& node) {
  ConnectionDriver driver(static_cast<Connection&>(node));
  driver.host_.DeferCloses();
  driver.RunDeadline();
}

bool ConnectionDriver::Watch(Side side) {
  return transport_.Watch(worker_.io, side, host_.EpollToken(side));
}

void ConnectionDriver::Run() {
  reader_.AdvanceDial();
  for (const Side side : kSides) Flush(side);
  // The session learns of a side that is read from the read itself, and of any other from this.
  const Lifecycle& state = session_.lifecycle();
  if (!state.released() && (!session_.WantsInput(step_, Side::kClient) ||
                            state.upstream().paused() || transport_.HungUp(Side::kClient))) {
    session_.Reconsider(step_);
  }
  for (const Side side : kSides) Read(side);
  Conclude();
}

void ConnectionDriver::RunHandshake() {
  may_handshake_ = true;
  step_.now >= session_.liveness().NextVerdict(step_).at ? RunDeadline() : Run();
}

// Its bytes may prove that it was in time, and only the budget for handshakes may read them.
bool ConnectionDriver::VerdictAwaitsHandshake() const {
  if (!connection_.In(Connection::kHandshakes)) return false;
  const Liveness::Verdict verdict = session_.liveness().NextVerdict(step_);
  return verdict.reason == CloseReason::kHandshakeTimeout && step_.now >= verdict.at;
}

void ConnectionDriver::RunDeadline() {
  if (VerdictAwaitsHandshake()) return Conclude();
  const TimePoint before_reads = step_.now;
  const Liveness::Verdict verdict = session_.liveness().NextVerdict(step_);
  if (before_reads >= verdict.at) ReadBeforeVerdict(verdict.reason);
  if (Dialer* dialer = host_.dialer(); dialer != nullptr && before_reads >= dialer->deadline()) {
    dialer->MarkOverdue();
    may_handshake_ = true;
    if (reader_.Handshaking(Side::kUpstream)) transport_.ExpectInput(Side::kUpstream);
    Read(Side::kUpstream);
  }
  // A stall of the gateway after the reads is not silence.
  step_.now = before_reads;
  session_.Check(step_);
  Conclude();
}

void ConnectionDriver::ReadBeforeVerdict(CloseReason verdict) {
  for (const Side side : kSides) Flush(side);
  if (session_.lifecycle().client().paused()) {
    // Its epoll event may not have been dispatched yet.
    transport_.ExpectInput(Side::kClient);
    session_.Reconsider(step_);
  }
  for (const Side side : kSides) {
    // Nothing from the upstream can show that the client is alive.
    if (side == Side::kUpstream && verdict == CloseReason::kHeartbeatTimeout) return;
    for (int read = 0; read < kReadsBeforeVerdict && reader_.Wanted(side); ++read) {
      if ((read != 0 && !transport_.HasInput(side)) || !reader_.Read(side)) break;
    }
  }
}

void ConnectionDriver::CloseIfStuck() {
  const TimePoint before_reads = step_.now;
  if (before_reads < session_.StuckAt(step_)) return;
  ReadBeforeVerdict(CloseReason::kOverloaded);
  if (!session_.lifecycle().released()) session_.SampleOutput(step_);
  if (before_reads < session_.StuckAt(step_)) return Conclude();
  CloseAsOverloaded("it stood still at max_buffered");
}

void ConnectionDriver::CloseAsOverloaded(std::string cause) {
  session_.Abandon(step_, {.reason = CloseReason::kOverloaded, .cause = std::move(cause)});
  Conclude();
}

void ConnectionDriver::Flush(Side side) {
  if (!transport_.Flush(worker_.io, side)) return;
  worker_.gatherer.NoteTalk();
  session_.Reconsider(step_);
}

void ConnectionDriver::Read(Side side) {
  if (!transport_.HasInput(side) || !reader_.Wanted(side)) return;
  if (may_handshake_ || !reader_.Handshaking(side)) {
    reader_.Read(side);
  } else if (transport_.tls(side) != nullptr) {
    // A handshake that has begun holds much memory, so it goes before those that have not.
    worker_.queues.handshakes.PushFront(connection_);
  } else {
    worker_.queues.handshakes.Push(connection_);
  }
}

void ConnectionDriver::Conclude() {
  const Lifecycle& state = session_.lifecycle();
  if (step_.newly_asked[Side::kClient] || step_.newly_asked[Side::kUpstream]) {
    step_.now = worker_.io.kernel().Now();
    session_.PingsWritten(step_);
  }
  reader_.AdvanceDial();
  // Telling the session of one broken side can lead to a write that finds the other broken.
  for (const Side side : {Side::kClient, Side::kUpstream, Side::kClient}) {
    if (transport_.socket(side).broken() && state[side].connected() && !state[side].broken()) {
      session_.Broken(step_, side);
    }
  }
  Count();
  CountHolding(session_.held(), connection_.KeptBytes());
  IDLEGATE_ASSERT(connection_.BrokenInvariant().empty());
  if (state.released()) return static_cast<void>(Remove());
  if (!was_half_closed_ && state.half_closed()) KeepAliveIfUnwatched();

  for (const Side side : kSides) {
    if (transport_.socket(side).needs_watch()) static_cast<void>(Watch(side));
    transport_.SendWantedFin(worker_.io, side);
    if (transport_.HasInput(side) && reader_.Wanted(side) &&
        !connection_.In(Connection::kHandshakes)) {
      worker_.queues.Wake(connection_);
    }
  }
  TimePoint deadline = SetClientOptions();
  if (state.upstream().connected() && state.phase() != Phase::kAnswer)
    transport_.ForgetProxyHeader();
  transport_.Trim();
  worker_.memory.Charge(connection_, transport_.own_memory() + session_.relay().own_memory());
  if (step_.tally.awaits_shared_limit) {
    state.client().awaits_room() ? worker_.senders.Await(connection_, host_.HasLastMessages())
                                 : worker_.memory.Await(connection_);
  }

  if (!VerdictAwaitsHandshake()) deadline = std::min(deadline, session_.NextDeadline(step_));
  if (const Dialer* dialer = host_.dialer()) deadline = std::min(deadline, dialer->deadline());
  if (deadline == kNever) return static_cast<void>(worker_.loop->timer().DelTimeout(connection_));
  worker_.loop->timer().Refresh(connection_, Coarsened(deadline, step_.now));
}

void ConnectionDriver::KeepAliveIfUnwatched() {
  const ListenerConfig& config = step_.config;
  const Socket& client = transport_.socket(Side::kClient);
  const Duration deadline =
      session_.lifecycle().half_closed() ? step_.timing.half_close : step_.timing.heartbeat;
  if (deadline == kOff && config.client_keepalive == kOff && config.upstream_keepalive != kOff &&
      client.open()) {
    worker_.io.kernel().KeepAlive(client.fd(), config.upstream_keepalive);
  }
}

// Has the kernel stand in for a client that is not being read. Returns when to call again.
TimePoint ConnectionDriver::SetClientOptions() {
  const int fd = transport_.socket(Side::kClient).fd();
  if (fd < 0) return kNever;
  const Duration heartbeat = step_.timing.heartbeat;
  // Bytes that wait unread cannot tell whether their sender has vanished since, but keepalive can.
  const TimePoint keepalive_from = heartbeat != kOff && step_.config.upstream_keepalive != kOff
                                       ? After(session_.liveness().waits().unread_since, kLongPause)
                                       : kNever;
  const Transport::ClientOptions before = transport_.options();
  const Transport::ClientOptions wanted{
      .fast_keepalive = step_.now >= keepalive_from,
      // A crash would lose the messages that are held, so it must not look like a clean end.
      .reset_on_crash = session_.lifecycle().client().awaits_room()};
  Kernel& kernel = worker_.io.kernel();
  if (wanted.fast_keepalive != before.fast_keepalive) {
    // The probes take as long as the silence before them.
    kernel.KeepAlive(fd, wanted.fast_keepalive ? heartbeat / 2 : step_.config.client_keepalive);
    if (!wanted.fast_keepalive) KeepAliveIfUnwatched();
  }
  if (wanted.reset_on_crash != before.reset_on_crash)
    kernel.ResetOnClose(fd, wanted.reset_on_crash);
  if (wanted != before) transport_.set_options(wanted);
  return wanted.fast_keepalive ? kNever : keepalive_from;
}

void ConnectionDriver::CountHolding(bool held, int64_t kept) {
  if (std::exchange(was_held_, held) != held) connection_.binding->stats.held.Add(held ? 1 : -1);
  if (kept != was_kept_) worker_.memory.Keep(kept - std::exchange(was_kept_, kept));
}

void ConnectionDriver::Count() {
  const Tally& tally = step_.tally;
  ListenerStats& stats = connection_.binding->stats;
  stats.bytes_in.Add(static_cast<int64_t>(tally.bytes_in));
  stats.bytes_out.Add(static_cast<int64_t>(tally.bytes_out));
  stats.heartbeats_in.Add(tally.heartbeats_in);
  stats.heartbeats_out.Add(tally.heartbeats_out);
  stats.heartbeats_dropped.Add(tally.heartbeats_dropped);
  stats.pauses.Add(tally.pauses);
  if (tally.round_trip) stats.round_trip.Record(*tally.round_trip);
  if (tally.reap_lateness) stats.reap_lateness.Record(*tally.reap_lateness);
  const bool batched = tally.data && step_.config.batch_data;
  if (tally.heartbeats_in != 0 || batched) worker_.gatherer.NoteHeartbeats();
  if (tally.data && !batched) worker_.gatherer.NoteTalk();
}

}  // namespace idlegate
