#include "server/worker/connection_host.h"

#include <utility>

namespace idlegate {
namespace {

constexpr size_t kLargeMessage = size_t{16} << 10;
constexpr size_t kLastMessages = size_t{16} << 10;

}  // namespace

StreamEnd ConnectionHost::EndOf(Side from) const {
  const Break why = transport_.socket(from).why_broken();
  if (why == Break::kUnreachable) return StreamEnd::kUnreachable;
  return why == Break::kReset ? StreamEnd::kReset : StreamEnd::kClean;
}

bool ConnectionHost::InputWaiting(Side from) const {
  const Endpoint& side = connection_.session.lifecycle()[from];
  return transport_.socket(from).readable() && side.connected() && !side.ended();
}

size_t ConnectionHost::Unread(Side from) const {
  return InputWaiting(from) ? kernel().Unread(transport_.socket(from).fd()) : 0;
}

std::optional<StreamEnd> ConnectionHost::HungUp(Side from) const {
  const bool ended = transport_.HungUp(from) || connection_.session.lifecycle()[from].ended();
  return ended ? std::optional(EndOf(from)) : std::nullopt;
}

bool ConnectionHost::HasLastMessages() {
  if (!last_messages_ && HungUp(Side::kClient))
    last_messages_ = Unread(Side::kClient) <= kLastMessages;
  return last_messages_.value_or(false);
}

int ConnectionHost::Detach(Side side) {
  if (side == Side::kUpstream) {
    if (transport_.dialling()) worker_.dialers.erase(id());
    if (connection_.backend) connection_.pool().Release(connection_.backend);
  }
  return transport_.Release(side);
}

void ConnectionHost::Release(Side side, bool reset) {
  const bool client = side == Side::kClient;
  // The next upstream gets this one's epoll token, so no event of this one may still be on its way.
  replaces_upstream_ = replaces_upstream_ || !connection_.session.lifecycle().closing();
  const bool deferred = defer_closes_ && !replaces_upstream_ && !(client && reset);
  // Sending the FIN is only half of what a close costs.
  if (deferred && client) transport_.SendWantedFin(worker_.io, side);
  const bool would_reset = client && transport_.options().reset_on_crash;
  const int fd = Detach(side);
  if (fd < 0) return;
  if (would_reset && !reset) kernel().ResetOnClose(fd, false);
  if (!deferred) return worker_.io.Close(fd, reset);
  worker_.io.CloseLater(fd, reset);
  worker_.shared.descriptors.Add(1);
}

void ConnectionHost::Dial() {
  transport_.BeginDial();
  // The client's socket may have been released by the time that the dial succeeds.
  if (config().proxy_protocol.send != ProxyVersion::kOff && !transport_.destination()) {
    transport_.set_destination(kernel().LocalAddress(transport_.socket(Side::kClient).fd()));
  }
  AddDialer();
}

std::string ConnectionHost::Preamble() const {
  const Session& session = connection_.session;
  const ProxyVersion version = config().proxy_protocol.send;
  if (version == ProxyVersion::kOff) return {};
  if (session.held()) return std::string(session.replay()->preamble());
  return WriteProxyHeader(version, session.address(), *transport_.destination(),
                          transport_.proxy_extensions());
}

void ConnectionHost::AddDialer() {
  // The upstreams of a later reload may need its certificates and its names.
  const Route& own = connection_.binding->route;
  const Listener* latest = worker_.bindings.LatestOfRoute(connection_.listener());
  const bool superseded = latest != nullptr && latest->route.pool == own.pool &&
                          own.config->upstream_tls && latest->route.upstream_tls;
  const Dialer::Parts parts{
      connection_.pool(),         (superseded ? latest->route : own).upstream_tls,
      connection_.session,        transport_,
      connection_.backend,        worker_.io,
      worker_.warnings.upstreams, EpollToken(Side::kUpstream)};
  worker_.dialers.try_emplace(worker_.dialers.end(), id(), parts, Preamble(), kernel().Now(),
                              config().timeouts.connect);
}

Dialer* ConnectionHost::dialer() const {
  return transport_.dialling() ? &worker_.dialers.at(id()) : nullptr;
}

void ConnectionHost::ReportOpen(bool reached, Duration since_named) {
  stats().sessions.Add();
  SessionEvent& event = worker_.observer.Add(SessionEvent::Type::kOpen, connection_);
  if (!reached) event.reason = CloseReason::kUpstreamUnreachable;
  event.duration = since_named;
}

void ConnectionHost::ReportMessage(std::string payload) {
  const size_t size = payload.size();
  worker_.senders.Published(size);
  worker_.observer.Add(SessionEvent::Type::kMessage, connection_).payload = std::move(payload);
  if (size > kLargeMessage) worker_.observer.Publish();
}

bool ConnectionHost::MayKeep(size_t size) {
  if (worker_.memory.MayKeep(size)) return true;
  worker_.warnings.upstreams.Warn(kernel().Now(), [&] {
    return config().label() +
           ": kept openings take half of max_buffered, so new sessions cannot reconnect";
  });
  return false;
}

void ConnectionHost::ReportReconnect(const Move& move, CloseReason reason, Duration held) {
  stats().reconnects[move.clean ? 1 : 0].Add();
  SessionEvent& event = worker_.observer.Add(SessionEvent::Type::kReconnect, connection_);
  event.reason = reason;
  event.duration = held;
  event.move = std::make_shared<Move>(move);
}

void ConnectionHost::ReportClientFinished(CloseReason reason) {
  worker_.observer.Add(SessionEvent::Type::kClientFinished, connection_).reason = reason;
}

void ConnectionHost::ReportClose(CloseReason reason, std::string_view cause) {
  const Session& session = connection_.session;
  stats().sessions.Add(-1);
  stats().closes[static_cast<size_t>(reason)].Add();
  SessionEvent& event = worker_.observer.Add(SessionEvent::Type::kClose, connection_);
  event.reason = reason;
  event.duration = session.liveness().state().accepted.Until(event.time);
  event.bytes_in = session.relay().state().bytes_in;
  event.bytes_out = session.relay().state().bytes_out;
  event.payload = cause;
  if (cause.empty()) return;
  worker_.warnings.closes.Warn(event.time, [&] {
    return config().label() + ": closed " + session.address().ToString() + ": " +
           std::string(Name(reason)) + ": " + std::string(cause);
  });
}

void ConnectionHost::ReportFailedHandshake(CloseReason reason, std::string_view cause) {
  stats().failed_handshakes[static_cast<size_t>(reason)].Add();
  if (reason == CloseReason::kShutdown) return;
  // The session names what it waits for, once it has got past the transport.
  if (reason == CloseReason::kHandshakeTimeout && cause.empty()) {
    const TlsChannel* tls = transport_.tls(Side::kClient);
    const bool secured = tls != nullptr ? tls->established() : !config().tls;
    cause = transport_.awaits_proxy_header() ? "waiting for the PROXY header"
            : secured && config().routed     ? "waiting for the bytes that choose a route"
                                             : "waiting for the TLS handshake";
  }
  worker_.warnings.handshakes.Warn(kernel().Now(), [&] {
    return config().label() + ": handshake with " + connection_.session.address().ToString() +
           " failed: " + std::string(Name(reason)) + (cause.empty() ? "" : ": ") +
           std::string(cause);
  });
}

}  // namespace idlegate
