#include "server/worker/client_limits.h"

namespace idlegate {

std::optional<AddressCount> ClientLimits::Admit(const Binding& binding, const Address& address) {
  const Listener& listener = *binding.listener;
  const ListenerConfig& config = *listener.config;
  DescriptorBudget& descriptors = shared_.descriptors;
  const bool proxied = !config.proxy_protocol.accept_from.empty();
  if (proxied && !address.In(config.proxy_protocol.accept_from)) {
    return Refuse(binding, address, Refusal::kUntrustedProxy);
  }
  if (LogIsTooFullFor(config)) return Refuse(binding, address, Refusal::kLogFull);
  // Behind a load balancer the limits on addresses wait for the client's own.
  const std::optional<AddressCount> count =
      proxied || address.In(config.websocket.forwarded_from)
          ? AddressCount::kNone
          : EnterAddress(binding, address, listener.descriptors_each());
  if (!count) return std::nullopt;

  std::optional<Refusal> refusal = listener.port->limiter.Enter(config.limits, kernel_.Now());
  if (!refusal && !descriptors.TryTake(listener.descriptors_each())) {
    listener.port->limiter.Leave();
    refusal = Refusal::kDescriptors;
  }
  if (!refusal) return count;
  LeaveAddress(listener, address, *count);
  return Refuse(binding, address, *refusal);
}

bool ClientLimits::AdmitAddress(Connection& connection) {
  if (connection.address_count != AddressCount::kNone) return true;
  const auto count = EnterAddress(*connection.binding, connection.session.address(), 0);
  connection.address_count = count.value_or(AddressCount::kNone);
  return count.has_value();
}

bool ClientLimits::AdmitToRoute(const Connection& connection, const Binding& route) {
  if (!LogIsTooFullFor(*route.listener->config)) return true;
  Refuse(route, connection.session.address(), Refusal::kLogFull);
  return false;
}

void ClientLimits::Move(const Connection& connection, const Listener& route) {
  const int64_t more = route.descriptors_each() - connection.listener().descriptors_each();
  if (more == 0) return;
  shared_.descriptors.Add(more);
  if (connection.address_count != AddressCount::kNone) {
    shared_.descriptors.AddShare(connection.session.address(), more);
  }
}

void ClientLimits::Adopt(Connection& connection, bool address_admitted) {
  const Listener& listener = connection.listener();
  listener.port->limiter.EnterAnyway();
  shared_.descriptors.Add(listener.descriptors_each());
  if (!address_admitted) return;
  shared_.descriptors.AddShare(connection.session.address(), listener.descriptors_each());
  connection.address_count = AddressCount::kShare;
}

void ClientLimits::Recount(Connection& connection, const ListenerConfig* latest) {
  if (latest == nullptr || !latest->limits.per_address ||
      connection.address_count != AddressCount::kShare) {
    return;
  }
  connection.listener().port->limiter.EnterAddress(connection.session.address(), SIZE_MAX);
  connection.address_count = AddressCount::kShareAndLimit;
}

void ClientLimits::Leave(const Connection& connection) {
  const Listener& listener = connection.listener();
  listener.port->limiter.Leave();
  LeaveAddress(listener, connection.session.address(), connection.address_count);
  shared_.descriptors.Add(-listener.descriptors_each());
}

// Senders that have hung up keep their sockets until their messages have room.
bool ClientLimits::LogIsTooFullFor(const ListenerConfig& config) const {
  return config.messages == Messages::kEvent && !shared_.observer.Ready() &&
         shared_.descriptors.used() > shared_.descriptors.capacity() / 4 * 3;
}

// `uncounted` is how many descriptors the client needs that it has not taken yet.
std::optional<AddressCount> ClientLimits::EnterAddress(const Binding& binding,
                                                       const Address& address, int64_t uncounted) {
  const Listener& listener = *binding.listener;
  const LimitsConfig& limits = listener.config->limits;
  if (!AdmissionLimiter::Allows(limits, address))
    return Refuse(binding, address, Refusal::kAddress);
  if (shared_.descriptors.KeepsReserveFrom(address, uncounted)) {
    return Refuse(binding, address, Refusal::kReserve);
  }
  if (limits.per_address && !listener.port->limiter.EnterAddress(address, *limits.per_address)) {
    return Refuse(binding, address, Refusal::kPerAddress);
  }
  shared_.descriptors.AddShare(address, listener.descriptors_each());
  return limits.per_address ? AddressCount::kShareAndLimit : AddressCount::kShare;
}

void ClientLimits::LeaveAddress(const Listener& listener, const Address& address,
                                AddressCount count) {
  if (count == AddressCount::kNone) return;
  shared_.descriptors.AddShare(address, -listener.descriptors_each());
  if (count == AddressCount::kShareAndLimit) listener.port->limiter.LeaveAddress(address);
}

std::nullopt_t ClientLimits::Refuse(const Binding& binding, const Address& address,
                                    Refusal refusal) {
  static constexpr auto kCauses = std::to_array<std::string_view>(
      {"limits.connections is reached", "limits.per_address is reached",
       "limits.accept_rate is reached", "limits.allow or limits.deny keeps its address out",
       "it is not in proxy_protocol.accept_from", "the descriptor limit is reached",
       "the last tenth of the descriptors is kept for other addresses",
       "the event log is full, and the last quarter of the descriptors is kept for other "
       "listeners"});
  static_assert(kCauses.size() == kRefusalNames.size());
  const auto index = static_cast<size_t>(refusal);
  binding.stats.refusals[index].Add();
  log_.Warn(kernel_.Now(), [&] {
    return binding.listener->config->label() + ": refused " + address.ToString() + ": " +
           std::string(kCauses[index]);
  });
  return std::nullopt;
}

}  // namespace idlegate
