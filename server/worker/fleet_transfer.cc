// The Fleet's part in a takeover.
#include <algorithm>
#include <stdexcept>

#include "server/worker/crew.h"
#include "server/worker/fleet.h"
#include "server/worker/listener_set.h"

namespace idlegate {

std::vector<ListeningSocket> Fleet::ListeningSockets() const {
  std::vector<ListeningSocket> sockets;
  if (draining_) return sockets;
  for (const auto& listener : listeners_->current()) {
    sockets.push_back(
        {listener->config->name, listener->config->listen, listener->port->socket.get()});
  }
  return sockets;
}

const std::string& Fleet::ticket_keys() const { return listeners_->ticket_keys(); }

void Fleet::Freeze(std::function<void()> done) {
  if (!crew_->running()) return control_.Post(std::move(done));
  if (broadcasts_ != 0) {
    after_broadcasts_ = [this, done = std::move(done)] { Freeze(done); };
    return;
  }
  // First no more accepts, so that no client is on its way from one worker to another.
  crew_->Order(
      [](Worker& worker, const std::function<void()>& reply) {
        worker.acceptor().set_accepting(false);
        reply();
      },
      [this, done = std::move(done)] {
        crew_->Halt();
        for (const auto& worker : crew_->workers()) worker->CloseDeferred(SIZE_MAX);
        done();
      });
}

FleetSnapshot Fleet::Export() {
  FleetSnapshot snapshot{.next_id = crew_->commons().next_id};
  snapshot.moving.reserve(static_cast<size_t>(Stats().connections));
  transfer::ConfigCache configs;
  for (const auto& worker : crew_->workers()) {
    const auto earlier = static_cast<ptrdiff_t>(snapshot.moving.size());
    transfer::Export(*worker, configs, snapshot);
    std::ranges::inplace_merge(snapshot.moving, snapshot.moving.begin() + earlier, {},
                               [](const SessionSnapshot& session) { return session.state.id; });
  }
  std::ranges::sort(snapshot.staying, {}, &SessionInfo::id);
  return snapshot;
}

void Fleet::Forget() {
  draining_ = true;
  for (const auto& worker : crew_->workers()) {
    transfer::Forget(*worker);
    worker->acceptor().Configure({});
  }
  for (const auto& listener : listeners_->current()) listener->port->socket = {};
}

void Fleet::Thaw() {
  if (!crew_->running()) {
    for (const auto& worker : crew_->workers()) worker->acceptor().set_accepting(!draining_);
    crew_->Start();
  }
  std::vector<std::shared_ptr<Port>> unlisted;
  for (const auto& [config, listener] : std::exchange(revived_, {})) {
    if (!listeners_->InForce(*listener->port)) unlisted.push_back(listener->port);
  }
  DrainPorts(unlisted);
}

void Fleet::Inherit(const std::vector<ListeningSocket>& sockets, std::string ticket_keys) {
  crew_->Halt();
  listeners_->Inherit(sockets, std::move(ticket_keys));
}

void Fleet::Import(SessionId next_id, std::vector<SessionSnapshot> sessions) {
  Commons& commons = crew_->commons();
  commons.next_id = next_id;
  for (SessionSnapshot& session : sessions) {
    auto& listener = revived_[session.listener];
    if (!listener) listener = listeners_->Revive(session.listener);
    transfer::Import(*crew_->workers()[commons.LeastBusyWorker()], listener, std::move(session));
  }
  if (commons.descriptors > commons.descriptor_capacity) {
    throw std::runtime_error("the descriptor limit of " + std::to_string(descriptor_limit_) +
                             " is too low for all sessions");
  }
}

}  // namespace idlegate
