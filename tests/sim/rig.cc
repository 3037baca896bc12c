#include "tests/sim/rig.h"

#include <spdlog/spdlog.h>
#include <sys/eventfd.h>

#include <algorithm>

#include "config/load.h"
#include "server/control/transfer.h"
#include "server/protocol/protocols.h"

namespace idlegate::sim {

Rig::Rig(FakeNetwork& network, const std::string& yaml)
    : network_(network), config_(ParseConfig(yaml, "sim.yaml", Protocols())) {
  spdlog::set_level(spdlog::level::off);
  Hire(config_.workers.value_or(1));
}

void Rig::Hire(size_t workers) {
  shared_ = std::make_unique<SharedState>(*this, workers);
  shared_->batch_delay = config_.batch_delay;
  shared_->memory.limit = static_cast<int64_t>(config_.max_buffered);
  shared_->memory_freed = [] {};
  shared_->hand_over = [this](size_t index, Arrival arrival) {
    mail_ = true;
    Worker& to = worker(index);
    to.loop().Post([&to, arrival = std::move(arrival)] { to.acceptor().Adopt(arrival); });
  };
  kernels_.clear();
  for (size_t index = 0; index < workers; ++index) {
    auto kernel = std::make_unique<FakeKernel>(network_);
    kernels_.push_back(kernel.get());
    workers_.push_back(std::make_unique<Worker>(std::move(kernel), *shared_, index));
  }
  const auto port = std::make_shared<Port>(workers);
  // Any real descriptor will do, since only its number is used.
  port->socket = UniqueFd(eventfd(0, EFD_CLOEXEC));
  Listen(port);
}

void Rig::Listen(const std::shared_ptr<Port>& port) {
  const auto& settings = config_.listeners.front();
  const std::shared_ptr<UpstreamPool> pool =
      listener_ && listener_->port == port ? listener_->route.pool : nullptr;
  listener_ = std::make_shared<Listener>(
      Listener{.port = port, .config = settings, .route = {settings, Protocol::For(settings)}});
  if (settings->relayed()) {
    listener_->route.pool = pool ? pool : std::make_shared<UpstreamPool>();
    listener_->route.pool->Configure(*settings, network_.now);
  }
  if (settings->tls) {
    listener_->tls = TlsContext::ForClients(*settings->tls, TlsContext::NewTicketKeys());
  }
  if (settings->upstream_tls) {
    listener_->route.upstream_tls = TlsContext::ForUpstreams(*settings->upstream_tls);
  }
  for (const auto& each : workers_) each->acceptor().Configure({listener_});
}

FakeSocket& Rig::Connect() {
  FakeSocket& socket = network_.NewSocket();
  socket.peer_address = *Address::Parse("127.0.0.1", static_cast<uint16_t>(++clients_));
  network_.backlog.push_back(&socket);
  return socket;
}

bool Rig::Run() {
  constexpr int kMaxRounds = 1'000'000;
  bool worked = false;
  for (int round = 0; round < kMaxRounds; ++round) {
    const bool mail = std::exchange(mail_, false);
    bool busy = false;
    for (size_t index = 0; index < workers_.size(); ++index) {
      EventLoop& loop = workers_[index]->loop();
      if (mail) loop.mailbox().Drain();
      if (mail || !kernels_[index]->slept() || kernels_[index]->HasEvents() ||
          loop.timer().NextDeadline() <= network_.now) {
        loop.Turn();
        if (mail) loop.Turn();
        busy = true;
      }
    }
    if (!busy) return worked;
    worked = true;
  }
  throw Violation("the loop spins");
}

TimePoint Rig::NextDeadline() const {
  TimePoint next = kNever;
  for (const auto& each : workers_) next = std::min(next, each->loop().timer().NextDeadline());
  return next;
}

void Rig::RunUntil(TimePoint time) {
  Run();
  while (network_.now < time) {
    network_.now = std::min(time, NextDeadline());
    Run();
  }
}

void Rig::Reload(const std::string& yaml) {
  config_ = ParseConfig(yaml, "sim.yaml", Protocols());
  Listen(std::shared_ptr(listener_->port));
  for (const auto& each : workers_) each->Retime([] {});
  mail_ = true;
}

void Rig::TakeOver(size_t workers) {
  for (const auto& each : workers_) {
    each->acceptor().set_accepting(false);
  }
  mail_ = true;
  Run();
  bool movable = true;
  for (const auto& each : workers_) {
    each->table().ForEach(0, [&](const Connection& connection) {
      return movable = movable && connection.transport.Movable();
    });
  }
  if (!movable) {
    for (const auto& each : workers_) each->acceptor().set_accepting(true);
    return;
  }
  WorkerPoolSnapshot snapshot;
  transfer::ConfigCache configs;
  for (const auto& each : workers_) {
    transfer::Export(*each, configs, snapshot);
    transfer::Forget(*each);
  }
  for (const SessionSnapshot& session : snapshot.moving) {
    for (const auto& stream : session.transport.sides) network_.disowned.erase(stream.fd);
  }
  for (const int fd : std::exchange(network_.disowned, {})) kernels_.front()->Close(fd);
  std::ranges::sort(snapshot.moving, {}, [](const SessionSnapshot& one) { return one.session.id; });
  const SessionId next_id = shared_->next_id;
  const auto pool = listener_->route.pool;
  const UpstreamPool::State upstreams = pool ? pool->Save() : UpstreamPool::State();
  workers_.clear();
  for (FakeSocket& socket : network_.sockets) socket.watcher = nullptr;
  Hire(workers);
  shared_->next_id = next_id;
  if (pool) listener_->route.pool->Restore(upstreams);
  for (SessionSnapshot& session : snapshot.moving) {
    const size_t index = shared_->LeastBusyWorker();
    const SessionId id = session.session.id;
    const uint16_t port = session.session.registration.address.port;
    transfer::Import(worker(index), listener_, std::move(session));
    // A session may still dial for a client whose socket it has closed, and so does not watch.
    ConnectionTable& table = worker(index).table();
    const auto client = std::ranges::find(
        network_.sockets, port, [](const auto& socket) { return socket.peer_address.port; });
    if (client == network_.sockets.end()) continue;
    kernels_[index]->SetClient(table.RefOf(*table.Find(id)).slot, *client);
  }
  mail_ = true;
}

CommandResult Rig::Execute(const SessionCommand& command) {
  mail_ = true;
  for (const auto& each : workers_) {
    CommandResult result = commands::Execute(*each, command);
    if (result.status != CommandResult::Status::kNotFound) return result;
  }
  return {};
}

void Rig::DrainUpstream(const std::string& address) {
  pool().SetDraining(address, true, network_.now);
  const auto on_it = [address](const Connection& connection) {
    return connection.backend && connection.pool().IsAt(connection.backend, address);
  };
  for (const auto& each : workers_) {
    commands::CloseEvenly(
        *each, {.filter = on_it, .first = network_.now, .reason = CloseReason::kUpstreamDrained},
        [] {});
  }
  mail_ = true;
}

void Rig::Drain() {
  mail_ = true;
  Run();
  for (const auto& each : workers_) {
    commands::CloseEvenly(
        *each, {.filter = [](const Connection&) { return true; }, .first = network_.now}, [] {});
  }
  mail_ = true;
}

void Rig::ExpectNothingLeft() const {
  Expect(network_.open_descriptors == 0, "a descriptor is left");
  Expect(shared_->descriptors.used() == 0, "a descriptor is still counted");
  Expect(shared_->memory.buffered == 0, "bytes are still counted");
  Expect(Stats().sessions.value() == 0, "a session is still counted");
  Expect(Stats().held.value() == 0, "a session is still counted as held");
  for (const auto& each : workers_) {
    Expect(each->table().size() == 0, "a connection is left");
    Expect(each->bindings().size() == 1, "old settings are left");
    Expect(each->loop().timer().empty(), "a timer is left");
  }
  if (!listener_->route.pool) return;
  for (const UpstreamStatus& upstream : listener_->route.pool->Status()) {
    Expect(upstream.connections == 0, "an upstream connection is still counted");
  }
}

ListenerStats Rig::Stats() const {
  ListenerStats sum;
  for (const ListenerStats& part : listener_->port->stats) sum.Add(part);
  return sum;
}

void Rig::Publish(std::vector<SessionEvent>& batch) {
  for (SessionEvent& event : batch) on_event(event);
  if (presence != nullptr) presence->Publish(batch);
  batch.clear();
}

void Rig::Authorize(AuthRequest request, std::function<void(AuthAnswer)> done) {
  const auto answer = [this, done = std::move(done)](AuthAnswer verdict) {
    mail_ = true;
    done(std::move(verdict));
  };
  if (!on_authorize) return answer({.admitted = true});
  on_authorize(request, answer);
}

void Rig::Claim(SessionId session, Identity identity, std::function<void(bool)> done) {
  const auto answer = [this, done = std::move(done)](bool granted) {
    mail_ = true;
    done(granted);
  };
  if (presence == nullptr) return answer(true);
  presence->Claim(session, std::move(identity), answer);
}

}  // namespace idlegate::sim
