#include "server/worker/acceptor.h"

#include <algorithm>
#include <cerrno>
#include <system_error>

#include "server/worker/pump.h"

namespace idlegate {
namespace {

constexpr int kMaxAcceptsPerTurn = 64;
constexpr Duration kRestAfterShortage = std::chrono::milliseconds(50);

}  // namespace

void Acceptor::Configure(const Listeners& listeners) {
  Watch(false);
  doors_.clear();
  for (const auto& listener : listeners) {
    Binding& binding = BindingFor(listener);
    doors_[listener->port.get()] = {.binding = &binding, .fd = listener->port->socket.get()};
  }
  for (const auto& [listener, binding] : context_.bindings) {
    if (const ListenerConfig* latest = LatestConfig(*listener)) binding->Retime(*latest);
  }
  DropUnusedBindings();
  Watch(accepting_);
}

void Acceptor::set_accepting(bool accepting) {
  accepting_ = accepting;
  Watch(accepting);
}

void Acceptor::Watch(bool watch) {
  rest_.Cancel();
  for (auto& entry : doors_) {
    Door& door = entry.second;
    context_.loop->Unwatch(door.fd);
    if (watch) {
      context_.loop->Watch(door.fd, EPOLLIN | EPOLLEXCLUSIVE,
                           [this, &door](uint32_t) { Serve(door); });
    }
  }
}

const ListenerConfig* Acceptor::LatestConfig(const Listener& listener) const {
  const auto door = doors_.find(listener.port.get());
  return door != doors_.end() ? &door->second.binding->config() : nullptr;
}

Binding& Acceptor::BindingFor(const std::shared_ptr<const Listener>& listener) {
  std::unique_ptr<Binding>& binding = context_.bindings[listener.get()];
  if (!binding) {
    const ListenerConfig* latest = LatestConfig(*listener);
    binding = std::make_unique<Binding>(listener, context_, context_.index);
    if (latest != nullptr) binding->Retime(*latest);
  }
  return *binding;
}

void Acceptor::DropUnusedBindings() {
  if (context_.bindings.size() == doors_.size()) return;
  std::erase_if(context_.bindings, [this](const auto& entry) {
    const auto door = doors_.find(entry.first->port.get());
    const bool current = door != doors_.end() && door->second.binding == entry.second.get();
    return !current && entry.second->connections == 0;
  });
}

void Acceptor::CountAddress(Connection& connection) const {
  const ListenerConfig* latest = LatestConfig(connection.listener());
  if (latest != nullptr && latest->limits.per_address && connection.address_admitted &&
      !connection.address_counted) {
    connection.address_counted =
        connection.listener().port->limiter.EnterAddress(connection.session.address, SIZE_MAX);
  }
}

void Acceptor::Serve(Door& door) {
  context_.talk_this_turn = true;
  if (context_.commons.observer.Backlogged()) return Rest(*door.binding, "too many events wait");
  const bool rush = door.last_turn + 1 == context_.turn;
  door.last_turn = context_.turn;
  door.batch = rush ? std::min(2 * door.batch, kMaxAcceptsPerTurn) : 1;
  for (int i = 0; i < door.batch; ++i) {
    Address address;
    const int fd = context_.kernel.Accept(door.fd, address);
    if (fd == -EMFILE || fd == -ENFILE || fd == -ENOMEM || fd == -ENOBUFS) {
      return Rest(*door.binding, std::generic_category().message(-fd));
    }
    if (fd == -EAGAIN) {
      door.last_turn = 0;
      return;
    }
    if (fd >= 0) Admit(*door.binding, fd, address);
  }
}

// The client stays in the kernel's queue, and would wake the loop without end.
void Acceptor::Rest(Binding& binding, const std::string& cause) {
  const TimePoint now = context_.kernel.Now();
  context_.refusal_log.Warn(now,
                            [&] { return binding.config().name + ": cannot accept: " + cause; });
  Watch(false);
  rest_.SetAt(now + kRestAfterShortage);
}

void Acceptor::Admit(Binding& binding, int fd, const Address& address) {
  const Listener& listener = *binding.listener;
  const ListenerConfig& config = *listener.config;
  Commons& commons = context_.commons;
  AdmissionLimiter& limiter = listener.port->limiter;
  const bool proxied = !config.proxy_protocol.accept_from.empty();
  // Behind a load balancer the limits on addresses wait for the client's own.
  const bool own_address = !proxied && !address.In(config.websocket.forwarded_from);

  std::optional<Refusal> refusal;
  if (proxied && !address.In(config.proxy_protocol.accept_from)) {
    refusal = Refusal::kUntrustedProxy;
  } else if (config.messages == Messages::kEvent && !commons.observer.Ready() &&
             commons.descriptors > commons.descriptor_capacity / 4 * 3) {
    // Senders that have hung up keep their sockets until their messages have room.
    refusal = Refusal::kLogFull;
  } else if (own_address &&
             !PassesAddressLimits(context_, binding, address, listener.descriptors_each())) {
    return context_.kernel.Abort(fd);
  } else {
    refusal = limiter.Enter(config.limits, context_.kernel.Now());
    if (!refusal &&
        !TryTake(commons.descriptors, listener.descriptors_each(), commons.descriptor_capacity)) {
      limiter.Leave();
      refusal = Refusal::kDescriptors;
    }
  }
  if (refusal) {
    if (own_address)
      LeaveAddressLimits(context_, listener, address, config.limits.per_address.has_value());
    NoteRefusal(context_, binding, address, *refusal);
    return context_.kernel.Abort(fd);
  }

  binding.stats.accepted.Add();
  const size_t worker = ChooseWorker();
  ++commons.gauges[worker].connections;
  Arrival arrival{binding.listener, fd, address, own_address};
  if (worker == context_.index) return Adopt(arrival);
  commons.hand_over(worker, std::move(arrival));
}

// The kernel wakes the same worker first each time, so the load is evened out here.
size_t Acceptor::ChooseWorker() const {
  const size_t least = context_.commons.LeastBusyWorker();
  const int64_t fewest = context_.commons.gauges[least].connections;
  const bool even = context_.gauges().connections <= fewest + fewest / 8;
  return even ? context_.index : least;
}

void Acceptor::Adopt(const Arrival& arrival) {
  Binding& binding = BindingFor(arrival.listener);
  const ListenerConfig& config = binding.config();
  Connection& connection = context_.table.Add(context_.commons.next_id++, &Pump::OnTimer);
  ++binding.connections;
  connection.session.policy = &binding;
  connection.fds[Side::kClient] = arrival.fd;
  connection.awaits_proxy_header = !config.proxy_protocol.accept_from.empty();
  connection.address_admitted = arrival.address_admitted;
  connection.address_counted = arrival.address_admitted && config.limits.per_address;

  Pump pump(context_, connection);
  pump.machine().Accepted(arrival.address);
  if (!pump.host().channel(Side::kClient).Watch(false)) {
    pump.machine().Close({.reason = CloseReason::kOverloaded, .cause = "epoll has no room for it"});
    pump.machine().Abandon();
  } else if (!connection.awaits_proxy_header && !config.tls) {
    pump.machine().TransportReady({});
  }
  pump.Run();
}

}  // namespace idlegate
