#include "server/worker/connection_router.h"

#include <memory>
#include <utility>

#include "server/protocol/websocket/upgrade.h"

namespace idlegate {

void ConnectionRouter::Begin(const TlsPeer& peer, std::span<char> bytes) {
  Offer({peer.server_name, peer.alpn, peer.certificate_name}, bytes);
}

// The routes in force, so that a client cannot wait out a reload that puts `auth` on one.
const std::shared_ptr<const Listener>& ConnectionRouter::Chooser() const {
  const std::shared_ptr<const Listener>& own = connection_.binding->listener;
  const std::shared_ptr<const Listener>& latest = worker_.bindings.Latest(*own);
  if (!latest || latest->config->tls.has_value() != own->config->tls.has_value()) return own;
  // A connection from another process has no routes of its own.
  return latest->config->routed || own->routes.empty() ? latest : own;
}

void ConnectionRouter::Offer(Transport::Prelude prelude, std::span<char> bytes) {
  const size_t seen = prelude.bytes.size();
  if (seen != 0) bytes = prelude.bytes.append(bytes.data(), bytes.size());
  const std::string_view text(bytes.data(), bytes.size());
  const std::shared_ptr<const Listener>& chooser = Chooser();
  if (!chooser->config->routed) {
    return Enter(chooser, chooser->config->protocol->opens_with_http,
                 std::move(prelude.certificate_name), bytes);
  }
  RouteChoice choice = ChooseRoute(chooser->table, chooser->config->websocket.health_path,
                                   {prelude.server_name, prelude.alpn, text, seen});
  switch (choice.kind) {
    case RouteChoice::Kind::kWait:
      if (seen == 0) prelude.bytes = text;
      return Wait(std::move(prelude));
    case RouteChoice::Kind::kStream:
    case RouteChoice::Kind::kRequest:
      return Enter(chooser->routes[choice.route], choice.kind == RouteChoice::Kind::kRequest,
                   std::move(prelude.certificate_name), bytes);
    case RouteChoice::Kind::kHealthCheck:
      return AnswerHealthCheck(*chooser, text);
    case RouteChoice::Kind::kRefusal:
      return Refuse(choice.status, choice.reason, std::move(choice.cause));
  }
}

void ConnectionRouter::Refuse(std::string_view status, CloseReason reason, std::string cause) {
  const std::string answer = status.empty() ? "" : PlainHttpResponse(status, cause);
  session_.TurnAway(step_, answer, {.reason = reason, .cause = std::move(cause)});
}

void ConnectionRouter::Wait(Transport::Prelude prelude) {
  // Most requests are smaller, and a larger one could not be finished without passing the limit.
  constexpr size_t kHeldWhenCongested = 4096;
  const size_t held = prelude.bytes.size();
  if (held > kHeldWhenCongested && worker_.memory.congested()) {
    return Refuse("503 Service Unavailable", CloseReason::kOverloaded,
                  "there is no room for its request at max_buffered");
  }
  transport_.KeepPrelude(std::move(prelude));
  session_.Trickle(step_, Side::kClient, held);
  if (held == 0 && !session_.lifecycle().closing()) session_.AwaitRoute();
}

void ConnectionRouter::AnswerHealthCheck(const Listener& listener, std::string_view request) {
  ProtocolState unused;
  const Opening opening = listener.route.protocol->ReadGreeting(unused, request, session_.address(),
                                                                step_.host.Ready());
  step_.host.ReportProbe();
  session_.TurnAway(step_, opening.to_client, {opening.reason, Ending::By::kUncounted});
}

void ConnectionRouter::Enter(const std::shared_ptr<const Listener>& route, bool by_request,
                             std::string certificate_name, std::span<char> bytes) {
  Binding& binding = worker_.bindings.For(route);
  // A request may name the client's address, so its route applies the limits once it has read it.
  if (!worker_.limits.AdmitToRoute(connection_, binding) ||
      (!by_request && !step_.host.AdmitAddress())) {
    return session_.TurnAway(step_, {}, {CloseReason::kDenied, Ending::By::kUncounted});
  }
  const ListenerConfig& config = *route->config;
  if (config.client_keepalive != step_.config.client_keepalive) {
    worker_.io.kernel().KeepAlive(transport_.socket(Side::kClient).fd(), config.client_keepalive);
  }
  if (config.proxy_protocol.send == ProxyVersion::kOff) transport_.ForgetProxyHeader();
  Rebind(binding);
  session_.TransportReady(step_, std::move(certificate_name));
  if (!bytes.empty()) session_.Receive(step_, Side::kClient, bytes);
}

void ConnectionRouter::Rebind(Binding& binding) {
  worker_.limits.Move(connection_, *binding.listener);
  Bindings::Join(binding);
  worker_.bindings.Leave(*std::exchange(connection_.binding, &binding));

  // A step refers to its settings, so it cannot be assigned.
  Host& host = step_.host;
  const TimePoint now = step_.now;
  const Tally tally = step_.tally;
  std::destroy_at(&step_);
  new (&step_) Step(session_.BeginStep(binding.policy, host, worker_.output, now));
  step_.tally = tally;
}

}  // namespace idlegate
