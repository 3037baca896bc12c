// Holds a client of a listener with routes until its route is known, and then moves it there.
#pragma once

#include <span>

#include "server/routing/route_choice.h"
#include "server/worker/connection_host.h"

namespace idlegate {

// Made for one input of a connection that awaits its route. `step` is remade in place when the
// connection moves.
class ConnectionRouter {
 public:
  ConnectionRouter(WorkerParts& worker, Connection& connection, Step& step)
      : worker_(worker), connection_(connection), step_(step) {}

  // The PROXY header and TLS are done, or there are none. `bytes` came with their end.
  void Begin(const TlsPeer& peer, std::span<char> bytes);
  void Receive(std::span<char> bytes) { Offer(transport_.TakePrelude(), bytes); }

 private:
  void Offer(Transport::Prelude prelude, std::span<char> bytes);
  [[nodiscard]] const std::shared_ptr<const Listener>& Chooser() const;
  void Wait(Transport::Prelude prelude);
  void Refuse(std::string_view status, CloseReason reason, std::string cause);
  void AnswerHealthCheck(const Listener& listener, std::string_view request);
  void Enter(const std::shared_ptr<const Listener>& route, bool by_request,
             std::string certificate_name, std::span<char> bytes);
  void Rebind(Binding& binding);

  WorkerParts& worker_;
  Connection& connection_;
  Step& step_;
  Session& session_ = connection_.session;
  Transport& transport_ = connection_.transport;
};

}  // namespace idlegate
