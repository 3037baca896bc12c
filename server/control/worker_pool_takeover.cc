// The WorkerPool's part in a takeover.
#include <algorithm>
#include <stdexcept>

#include "server/control/commands.h"
#include "server/control/worker_pool.h"
#include "server/control/worker_threads.h"
#include "server/routing/listener_set.h"

namespace idlegate {
namespace {

// New clients wait this long at most, which is enough for a round trip across the world.
constexpr Duration kLongestHandshakeWait = std::chrono::milliseconds(300);
constexpr Duration kHandshakeCheckInterval = std::chrono::milliseconds(10);

// One with an upstream need not be waited for, since the new process dials again.
bool InTlsHandshake(const Connection& connection) {
  const TlsChannel* tls = connection.transport.tls(Side::kClient);
  return tls != nullptr && !tls->established();
}

}  // namespace

std::vector<ListeningSocket> WorkerPool::ListeningSockets() const {
  std::vector<ListeningSocket> sockets;
  if (draining_) return sockets;
  for (const auto& listener : listeners_->current()) {
    sockets.push_back(
        {listener->config->name, listener->config->listen, listener->port->socket.get()});
  }
  return sockets;
}

TicketKeys::State WorkerPool::ticket_keys() const { return listeners_->ticket_keys().Save(); }

void WorkerPool::Freeze(std::function<void()> done) {
  frozen_ = true;
  if (!threads_->running()) return control_.Post(std::move(done));
  if (broadcasts_ != 0) {
    after_broadcasts_ = [this, done = std::move(done)] { Freeze(done); };
    return;
  }
  // First no more accepts, so that no client is on its way from one worker to another.
  threads_->Order(
      [](Worker& worker, const std::function<void()>& reply) {
        worker.acceptor().set_accepting(false);
        reply();
      },
      [this, done = std::move(done)] {
        AwaitHandshakes(control_.Now() + kLongestHandshakeWait, [this, done] {
          threads_->Halt();
          for (const auto& worker : threads_->workers()) worker->CloseDeferred(SIZE_MAX);
          done();
        });
      });
}

void WorkerPool::AwaitHandshakes(TimePoint until, std::function<void()> done) {
  const bool any_tls = std::ranges::any_of(
      listeners_->current(), [](const auto& listener) { return listener->tls != nullptr; });
  if (!any_tls || control_.Now() >= until) return done();
  threads_->Ask<size_t>(
      [](Worker& worker, WorkerThreads::Reply<size_t> reply) {
        commands::Count(worker, InTlsHandshake, std::move(reply));
      },
      [this, until, done = std::move(done)](const std::vector<size_t>& counts) {
        if (std::ranges::max(counts) == 0) return done();
        handshake_check_ = control_.timer().AddTimeout(
            kHandshakeCheckInterval, [this, until, done] { AwaitHandshakes(until, done); });
      });
}

void WorkerPool::Hold(std::function<void()> call) {
  if (!handed_over_) held_calls_.push_back(std::move(call));
}

WorkerPoolSnapshot WorkerPool::Export() {
  WorkerPoolSnapshot snapshot{.next_id = threads_->shared().next_id};
  snapshot.moving.reserve(static_cast<size_t>(Stats().connections));
  transfer::ConfigCache configs;
  for (const auto& worker : threads_->workers()) {
    // Nobody would order these closes again.
    for (const SessionId id : replaced_while_frozen_) {
      if (Connection* replaced = worker->table().Find(id))
        replaced->session.CloseAt(control_.Now(), CloseReason::kReplaced);
    }
    const auto earlier = static_cast<ptrdiff_t>(snapshot.moving.size());
    transfer::Export(*worker, configs, snapshot);
    std::ranges::inplace_merge(snapshot.moving, snapshot.moving.begin() + earlier, {},
                               [](const SessionSnapshot& moving) { return moving.session.id; });
  }
  for (const auto& listener : listeners_->current()) {
    for (const Listener* each : listener->Served()) {
      const ListenerConfig& config = *each->config;
      if (const auto& pool = each->route.pool) {
        snapshot.pools.push_back({config.name, config.listen, pool->Save(), config.route});
      }
    }
  }
  std::ranges::sort(snapshot.staying, {}, &SessionInfo::id);
  return snapshot;
}

void WorkerPool::Forget() {
  draining_ = handed_over_ = true;
  held_calls_.clear();
  for (const auto& worker : threads_->workers()) {
    transfer::Forget(*worker);
    worker->acceptor().Configure({});
  }
  for (const auto& listener : listeners_->current()) listener->port->socket = {};
}

void WorkerPool::Thaw() {
  if (!threads_->running()) {
    for (const auto& worker : threads_->workers()) worker->acceptor().set_accepting(!draining_);
    threads_->Start();
  }
  std::vector<std::shared_ptr<Port>> unlisted;
  for (const auto& [config, listener] : std::exchange(revived_, {})) {
    if (!listeners_->InForce(*listener->port)) unlisted.push_back(listener->port);
  }
  DrainPorts(unlisted);
  if (!draining_) EvacuateUnwanted();
  frozen_ = handed_over_;
  replaced_while_frozen_.clear();
  for (const auto& call : std::exchange(held_calls_, {})) call();
}

void WorkerPool::Inherit(const std::vector<ListeningSocket>& sockets,
                         TicketKeys::State ticket_keys) {
  threads_->Halt();
  listeners_->Inherit(sockets, std::move(ticket_keys));
}

void WorkerPool::ImportPools(std::vector<PoolSnapshot> pools) {
  for (auto& [name, listen, state, route] : pools)
    listeners_->RestorePool({.name = name, .listen = listen, .route = route}, std::move(state));
}

void WorkerPool::Import(SessionId next_id, std::vector<SessionSnapshot> sessions) {
  SharedState& shared = threads_->shared();
  shared.next_id = next_id;
  for (SessionSnapshot& session : sessions) {
    auto& listener = revived_[session.listener];
    if (!listener) listener = listeners_->Revive(session.listener);
    transfer::Import(*threads_->workers()[shared.LeastBusyWorker()], listener, std::move(session));
  }
  if (shared.descriptors.used() > shared.descriptors.capacity()) {
    throw std::runtime_error("the descriptor limit of " + std::to_string(descriptor_limit_) +
                             " is too low for all sessions");
  }
}

}  // namespace idlegate
