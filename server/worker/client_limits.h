// Applies the listeners' limits and the descriptor budget to clients, and keeps their counts.
#pragma once

#include <optional>

#include "server/net/log_limiter.h"
#include "server/worker/connection.h"
#include "server/worker/shared_state.h"

namespace idlegate {

// One for each worker. A refusal is counted and logged here.
class ClientLimits {
 public:
  ClientLimits(SharedState& shared, Kernel& kernel) : shared_(shared), kernel_(kernel) {}

  // For a client that has just been accepted. Unless it refuses, the client counts until Leave().
  [[nodiscard]] std::optional<AddressCount> Admit(const Binding& binding, const Address& address);
  // For a connection whose address has only now become known.
  [[nodiscard]] bool AdmitAddress(Connection& connection);
  // For a connection whose route has only now become known.
  [[nodiscard]] bool AdmitToRoute(const Connection& connection, const Binding& route);
  // Counts the descriptors that it needs on `route`, in place of those that it took at its accept.
  void Move(const Connection& connection, const Listener& route);
  // For a connection from another process, which no limit turns away.
  void Adopt(Connection& connection, bool address_admitted);
  // Has a `limits.per_address` that is new in `latest` count the connection.
  static void Recount(Connection& connection, const ListenerConfig* latest);
  void Leave(const Connection& connection);

 private:
  [[nodiscard]] bool LogIsTooFullFor(const ListenerConfig& config) const;
  std::optional<AddressCount> EnterAddress(const Binding& binding, const Address& address,
                                           int64_t uncounted);
  void LeaveAddress(const Listener& listener, const Address& address, AddressCount count);
  std::nullopt_t Refuse(const Binding& binding, const Address& address, Refusal refusal);

  SharedState& shared_;
  Kernel& kernel_;
  LogLimiter log_;
};

}  // namespace idlegate
