#include "server/control/transfer.h"

#include <stdexcept>

#include "server/control/commands.h"
#include "server/worker/pump.h"

namespace idlegate::transfer {
namespace {

// OpenSSL cannot export a live connection.
bool Movable(const Connection& connection) {
  return !connection.listener().tls && !connection.listener().upstream_tls &&
         !(connection.wire && connection.wire->stays);
}

// The format has a copy of a shared frame for each session. Those that `room` cannot take stay.
void MakeRoomForCopies(Connection& connection, int64_t& room) {
  if (!connection.wire) return;
  connection.wire->stays = false;
  const auto copies = static_cast<int64_t>(connection.shared_bytes());
  if (copies == 0 || !Movable(connection)) return;
  connection.wire->stays = copies > room;
  if (!connection.wire->stays) room -= copies;
}

// In the format an overridden lifetime counts from the accept.
std::unique_ptr<SessionExtra> CopyExtra(const Session& session) {
  auto extra = std::make_unique<SessionExtra>(*session.extra);
  extra->shared_at_message.CopyTo(extra->sides[Side::kClient].at_message);
  extra->shared_at_message.Clear();
  const TimePoint from = std::exchange(extra->lifetime_from, kNever);
  if (from != kNever && (*extra->overrides)[kLifetimeOverride] != kOff) {
    extra->overrides = std::make_shared<TimeoutOverrides>(*extra->overrides);
    *(*extra->overrides)[kLifetimeOverride] +=
        std::chrono::ceil<std::chrono::milliseconds>(from - session.accepted.time());
  }
  return extra;
}

SessionSnapshot Snapshot(const Connection& connection) {
  const Session& session = connection.session;
  SessionSnapshot snapshot{.state = session,
                           .identity = session.identity,
                           .awaits_proxy_header = connection.awaits_proxy_header,
                           .address_admitted = connection.address_admitted};
  if (session.extra) snapshot.extra = CopyExtra(session);
  for (const Side side : kSides) {
    snapshot.sockets[side] = {.fd = connection.fds[side],
                              .fin_wanted = connection.flags[side].fin_wanted,
                              .broken = connection.flags[side].broken};
  }
  if (connection.backend != UpstreamPool::kNone) {
    snapshot.upstream = connection.listener().pool->AddressOf(connection.backend);
  }
  if (const Wire* wire = connection.wire.get()) {
    for (const Side side : kSides) snapshot.sockets[side].unsent = wire->unsent[side].view();
    wire->shared_unsent.CopyTo(snapshot.sockets[Side::kClient].unsent);
    snapshot.dialling = wire->dialling.has_value();
    if (wire->dialling) snapshot.sockets[Side::kUpstream].unsent = wire->dialling->unsent;
    snapshot.proxy_header = wire->proxy_header;
    snapshot.destination = wire->destination;
  }
  return snapshot;
}

void RestoreWire(Connection& connection, SessionSnapshot& snapshot, TimePoint now) {
  if (snapshot.dialling) {
    const bool connecting = connection.fds[Side::kUpstream] >= 0;
    connection.OwnWire().dialling =
        Dialling{.state = connecting ? Dialling::State::kConnecting : Dialling::State::kChoosing,
                 .deadline = After(now, snapshot.listener->timeouts.connect),
                 .began = now,
                 .unsent = std::exchange(snapshot.sockets[Side::kUpstream].unsent, {})};
  }
  for (const Side side : kSides) {
    const std::string& unsent = snapshot.sockets[side].unsent;
    if (!unsent.empty()) connection.OwnWire().unsent[side].Append(unsent);
  }
  if (!snapshot.proxy_header.empty()) connection.OwnWire().proxy_header = snapshot.proxy_header;
  if (snapshot.destination) connection.OwnWire().destination = snapshot.destination;
}

// The answer that the old process was waiting for does not come here.
void AskAgain(Context& context, SessionId id) {
  Connection* connection = context.table.Find(id);
  if (connection == nullptr) return;
  const Session& session = connection->session;
  ConnectionHost host(context, *connection);
  if (session.phase == Phase::kAuthorizing) host.Authorize(*session.extra->opening);
  if (session.phase == Phase::kClaiming) host.Claim();
}

}  // namespace

void Export(Worker& worker, ConfigCache& configs, WorkerPoolSnapshot& into) {
  Context& context = worker.context();
  context.kernel.AssumeSharedSockets();
  const Commons& commons = context.commons;
  int64_t room =
      (commons.max_buffered - commons.buffered) / static_cast<int64_t>(commons.gauges.size());
  context.table.ForEach(0, [&](Connection& connection) {
    MakeRoomForCopies(connection, room);
    if (!Movable(connection)) {
      if (connection.session.live())
        into.staying.push_back(commands::Describe(context, connection));
      return true;
    }
    auto& config = configs[&connection.listener()];
    if (!config) config = std::make_shared<ListenerConfig>(connection.binding().EffectiveConfig());
    into.moving.emplace_back(Snapshot(connection)).listener = config;
    return true;
  });
}

void Forget(Worker& worker) {
  Context& context = worker.context();
  context.table.ForEach(0, [&](Connection& connection) {
    if (!Movable(connection)) return true;
    for (const Side side : kSides) {
      if (const int fd = std::exchange(connection.fds[side], -1); fd >= 0) {
        context.kernel.Disown(fd);
      }
      Channel(context, connection, side).Close(false, false);
    }
    if (connection.session.live()) connection.binding().stats.sessions.Add(-1);
    Pump::Remove(context, connection);
    return true;
  });
}

void Import(Worker& worker, const std::shared_ptr<const Listener>& listener,
            SessionSnapshot snapshot) {
  Context& context = worker.context();
  Binding& binding = worker.acceptor().BindingFor(listener);
  Connection& connection = context.table.Add(snapshot.state.id, &Pump::OnTimer);
  Session& session = connection.session;
  static_cast<SessionState&>(session) = snapshot.state;
  session.policy = &binding;
  session.extra = std::move(snapshot.extra);
  session.identity = std::move(snapshot.identity);
  // Clients give their names in much the order in which they come.
  const bool named = session.extra && session.extra->opening && session.phase != Phase::kGreeting;
  if (named && !listener->protocol->traits().upstream_replaces)
    session.Extra().named_at = session.accepted.time();
  connection.awaits_proxy_header = snapshot.awaits_proxy_header;
  connection.address_admitted = snapshot.address_admitted;

  ++binding.connections;
  ++context.gauges().connections;
  context.commons.descriptors += listener->descriptors_each();
  listener->port->limiter.EnterAnyway();
  worker.acceptor().CountAddress(connection);
  if (connection.address_admitted) {
    context.commons.address_shares.Add(session.address, listener->descriptors_each());
  }
  if (session.live()) binding.stats.sessions.Add();
  if (snapshot.upstream) connection.backend = listener->pool->Adopt(*snapshot.upstream);
  if (snapshot.upstream && listener->protocol->UpstreamAnswersPings(session.framing)) {
    listener->pool->WithFreezeWatch(
        connection.backend, [&](FreezeWatch& watch) { watch.Awaits(session.upstream_asked()); });
  }

  for (const Side side : kSides) {
    connection.fds[side] = snapshot.sockets[side].fd;
    connection.flags[side].fin_wanted = snapshot.sockets[side].fin_wanted;
    connection.flags[side].broken = snapshot.sockets[side].broken;
  }
  RestoreWire(connection, snapshot, context.kernel.Now());
  for (const Side side : kSides) {
    Channel channel(context, connection, side);
    const bool output = channel.Buffered() != 0 || (side == Side::kUpstream && snapshot.dialling);
    if (connection.fds[side] >= 0 && !channel.Watch(output)) {
      throw std::runtime_error("epoll has no room for all sessions");
    }
  }
  Pump(context, connection).KeepAliveIfUnwatched();
  Pump::Enqueue(context, connection);
  if (session.phase == Phase::kAuthorizing || session.phase == Phase::kClaiming) {
    context.loop->Post([&context, id = session.id] { AskAgain(context, id); });
  }
}

}  // namespace idlegate::transfer
