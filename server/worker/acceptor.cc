#include "server/worker/acceptor.h"

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "server/worker/connection_driver.h"

namespace idlegate {
namespace {

constexpr int kMaxAcceptsPerTurn = 64;
constexpr Duration kRestAfterShortage = std::chrono::milliseconds(50);

}  // namespace

void Acceptor::Configure(const Listeners& listeners) {
  Watch(false);
  worker_.bindings.Configure(listeners);
  ports_.clear();
  for (const auto& listener : listeners) {
    ports_.push_back({&worker_.bindings.For(listener), listener->port->socket.get()});
  }
  Watch(accepting_);
}

void Acceptor::set_accepting(bool accepting) {
  accepting_ = accepting;
  Watch(accepting);
}

void Acceptor::Watch(bool watch) {
  rest_.Cancel();
  for (WatchedPort& port : ports_) {
    worker_.loop->Unwatch(port.fd);
    if (watch) {
      worker_.loop->Watch(port.fd, EPOLLIN | EPOLLEXCLUSIVE,
                          [this, &port](uint32_t) { Accept(port); });
    }
  }
}

void Acceptor::Accept(WatchedPort& port) {
  worker_.gatherer.NoteTalk();
  if (worker_.shared.observer.Backlogged()) return Rest(*port.binding, "too many events wait");
  const bool rush = port.last_turn + 1 == turn_;
  port.last_turn = turn_;
  port.batch = rush ? std::min(2 * port.batch, kMaxAcceptsPerTurn) : 1;
  for (int i = 0; i < port.batch; ++i) {
    Address address;
    const int fd = worker_.io.kernel().Accept(port.fd, address);
    if (fd == -EMFILE || fd == -ENFILE || fd == -ENOMEM || fd == -ENOBUFS) {
      return Rest(*port.binding, std::generic_category().message(-fd));
    }
    if (fd == -EAGAIN) {
      port.last_turn = 0;
      return;
    }
    if (fd >= 0) Admit(*port.binding, fd, address);
  }
}

// The client stays in the kernel's accept queue, and would wake the loop without end.
void Acceptor::Rest(const Binding& binding, const std::string& cause) {
  const TimePoint now = worker_.loop->Now();
  log_.Warn(now, [&] { return binding.listener->config->name + ": cannot accept: " + cause; });
  Watch(false);
  rest_.SetAt(now + kRestAfterShortage);
}

void Acceptor::Admit(const Binding& binding, int fd, const Address& address) {
  const std::optional<AddressCount> address_count = worker_.limits.Admit(binding, address);
  if (!address_count) return worker_.io.Close(fd, true);
  binding.stats.accepted.Add();
  const size_t chosen = ChooseWorker();
  ++worker_.shared.loads[chosen].connections;
  Arrival arrival{binding.listener, fd, address, *address_count};
  if (chosen == worker_.index) return Adopt(arrival);
  worker_.shared.hand_over(chosen, std::move(arrival));
}

// The kernel wakes the same worker first each time, so the load is evened out here.
size_t Acceptor::ChooseWorker() const {
  const size_t least = worker_.shared.LeastBusyWorker();
  const int64_t fewest = worker_.shared.loads[least].connections;
  return worker_.load.connections <= fewest + fewest / 8 ? worker_.index : least;
}

void Acceptor::Adopt(const Arrival& arrival) {
  const ListenerConfig& config = *arrival.listener->config;
  const bool proxied = !config.proxy_protocol.accept_from.empty();
  Connection& connection = ConnectionDriver::Add(
      worker_.bindings.For(arrival.listener),
      Session::Accepted(worker_.shared.next_id++, arrival.address, worker_.loop->Now()));
  connection.address_count = arrival.address_count;
  connection.transport.Open(Side::kClient, arrival.fd);
  if (proxied) connection.transport.AwaitProxyHeader();

  ConnectionDriver driver(connection);
  if (!driver.Watch(Side::kClient)) return driver.CloseAsOverloaded("epoll has no room for it");
  if (!proxied && !config.tls) driver.TransportReady();
  driver.Run();
}

}  // namespace idlegate
