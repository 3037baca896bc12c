#include "server/control/transfer.h"

#include <stdexcept>

#include "server/control/commands.h"
#include "server/worker/connection_driver.h"

namespace idlegate::transfer {
namespace {

// Calls visit(state, saved) for each framer's state that the snapshot has.
void ForEachFraming(SessionSnapshot& snapshot, const auto& visit) {
  visit(snapshot.session.relay.framing, snapshot.framing);
  if (!snapshot.session.reconnection) return;
  Reconnection::State& state = *snapshot.session.reconnection;
  if (state.outage) visit(state.outage->answer_framing, snapshot.answer_framing);
  Replay::State replay = std::move(state.replay).Release();
  if (replay.journal) visit(replay.journal->framing, snapshot.journal_framing);
  state.replay = Replay(std::move(replay));
}

SessionSnapshot Snapshot(const Connection& connection) {
  const Session& session = connection.session;
  // A TLS handshake with an upstream cannot move, but nothing of the client has been sent in it.
  const bool redial = connection.transport.dialling() && connection.binding->route.upstream_tls;
  SessionSnapshot snapshot{.session = session.Save(),
                           .transport = connection.transport.Save(redial),
                           .address_admitted = connection.address_count != AddressCount::kNone};
  ForEachFraming(snapshot, [&](const ProtocolState& state, SavedState& saved) {
    saved = connection.binding->route.protocol->Save(state);
  });
  if (connection.backend && !redial) {
    snapshot.upstream = connection.pool().AddressOf(connection.backend);
    if (connection.transport.dialling())
      snapshot.dial_deadline = connection.binding->worker.dialers.at(session.id()).deadline();
  }
  return snapshot;
}

void AwaitProbe(Connection& connection, const Step& step) {
  if (!step.protocol.UpstreamAnswersPings(step.framing)) return;
  const TimePoint asked = connection.session.liveness().waits().upstream_asked;
  connection.pool().WithFreezeWatch(connection.backend,
                                    [&](FreezeWatch& watch) { watch.Awaits(asked); });
}

// The answer that the old process was waiting for does not come here.
void AskAgain(Worker& worker, SessionId id) {
  Connection* connection = worker.table().Find(id);
  if (connection != nullptr) connection->session.AskAgain(ConnectionDriver(*connection).step());
}

}  // namespace

void Export(Worker& worker, ConfigCache& configs, WorkerPoolSnapshot& into) {
  worker.loop().kernel().AssumeSharedSockets();
  worker.table().ForEach(0, [&](Connection& connection) {
    connection.Set(Connection::kStaying, !connection.transport.Movable());
    if (connection.In(Connection::kStaying)) {
      if (connection.session.live()) into.staying.push_back(commands::Describe(connection));
      return true;
    }
    auto& config = configs[&connection.listener()];
    if (!config) {
      config = std::make_shared<ListenerConfig>(connection.binding->policy.EffectiveConfig());
    }
    into.moving.emplace_back(Snapshot(connection)).listener = config;
    return true;
  });
}

void Forget(Worker& worker) {
  worker.table().ForEach(0, [&](Connection& connection) {
    if (connection.In(Connection::kStaying)) {
      // One that is not open yet must not open here, where presence is out of reach.
      if (!connection.session.live() && !connection.session.lifecycle().closing()) {
        ConnectionDriver driver(connection);
        connection.session.Close(driver.step(), {CloseReason::kShutdown});
        driver.Run();
      }
      return true;
    }
    if (connection.session.live()) connection.binding->stats.sessions.Add(-1);
    for (const int fd : ConnectionDriver(connection).Remove()) {
      if (fd >= 0) worker.loop().kernel().Disown(fd);
    }
    return true;
  });
}

void Import(Worker& worker, const std::shared_ptr<const Listener>& listener,
            SessionSnapshot snapshot) {
  bool framing = true;
  ForEachFraming(snapshot, [&](ProtocolState& state, const SavedState& saved) {
    const std::optional<ProtocolState> restored = listener->route.protocol->Restore(saved);
    framing = framing && restored;
    state = restored.value_or(ProtocolState());
  });
  Binding& binding = worker.bindings().For(listener);
  Connection& connection = ConnectionDriver::Add(binding, std::move(snapshot.session));
  const Session& session = connection.session;
  connection.transport.Restore(std::move(snapshot.transport));
  for (const auto& frame : connection.SharedFrames())
    frame->ChargeTo(binding.worker.shared.memory.buffered);
  ++binding.worker.load.connections;
  binding.worker.limits.Adopt(connection, snapshot.address_admitted);
  if (snapshot.upstream && binding.route.pool)
    connection.backend = connection.pool().Adopt(*snapshot.upstream, worker.loop().Now());
  // The connection owns the descriptors by now, so a refusal leaks none.
  const std::string_view fault = !framing ? "its framing is invalid" : connection.BrokenInvariant();
  if (!fault.empty())
    throw std::runtime_error("a session cannot be taken over: " + std::string(fault));

  ClientLimits::Recount(connection, worker.bindings().LatestConfig(*listener));
  if (session.live()) binding.stats.sessions.Add();
  ConnectionDriver driver(connection);
  if (connection.backend) AwaitProbe(connection, driver.step());
  if (connection.transport.dialling()) driver.host().AddDialer();
  if (Dialer* dialer = driver.host().dialer(); dialer && snapshot.dial_deadline != kNever)
    dialer->set_deadline(snapshot.dial_deadline);
  for (const Side side : kSides) {
    if (connection.transport.socket(side).open() && !driver.Watch(side)) {
      throw std::runtime_error("epoll has no room for all sessions");
    }
  }
  driver.KeepAliveIfUnwatched();
  binding.worker.queues.Wake(connection);
  const Phase phase = session.lifecycle().phase();
  if (phase == Phase::kAuthorizing || phase == Phase::kClaiming || session.awaits_turn()) {
    worker.loop().Post([&worker, id = session.id()] { AskAgain(worker, id); });
  }
}

}  // namespace idlegate::transfer
