#include "server/routing/listener_set.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <stdexcept>

#include "server/net/listen.h"

namespace idlegate {

namespace {

[[noreturn]] void ThrowFor(const ListenerConfig& listener, const std::runtime_error& failure) {
  throw std::runtime_error("listener " + listener.name + ": " + failure.what());
}

// Whether the sessions of one could go on with the upstreams of the other.
bool MaySharePool(const ListenerConfig& one, const ListenerConfig& other) {
  const auto dialect = [](const ListenerConfig& it) {
    return std::tuple(it.protocol, it.line_delimiter, it.length, it.upstream_tls.has_value(),
                      it.proxy_protocol.send);
  };
  return one.relayed() && other.relayed() &&
         (one.upstreams == other.upstreams || dialect(one) == dialect(other));
}

}  // namespace

// A listener is known by its address, and by its name too where the kernel picks the port.
bool ListenerSet::Place::IsFor(const ListenerConfig& config) const {
  return listen == config.listen && (listen.port != 0 || name == config.name);
}

std::shared_ptr<Port> ListenerSet::FindPort(const ListenerConfig& config) const {
  const auto place =
      std::ranges::find_if(places_, [&](const Place& known) { return known.IsFor(config); });
  return place != places_.end() ? place->port : nullptr;
}

std::shared_ptr<Listener> ListenerSet::Make(const std::shared_ptr<const ListenerConfig>& config,
                                            std::shared_ptr<Port> port) {
  auto listener = std::make_shared<Listener>(Listener{
      .port = std::move(port), .config = config, .route = {config, Protocol::For(config)}});
  if (!config->relayed()) return listener;
  std::shared_ptr<UpstreamPool>& pool = listener->route.pool;
  for (const auto& other : current_) {
    if (other->port == listener->port && MaySharePool(*other->config, *config))
      pool = other->route.pool;
  }
  if (!pool) listener->port->pools.push_back(pool = std::make_shared<UpstreamPool>());
  return listener;
}

void ListenerSet::PutInForce(const Route& route) {
  if (!route.pool) return;
  route.pool->Configure(*route.config, control_.Now());
  resolver_.Follow(route.pool);
  prober_.Follow(route.pool, route.config, route.upstream_tls);
}

void ListenerSet::RestorePool(const ListenerConfig& config, UpstreamPool::State state) {
  const std::shared_ptr<Port> port = FindPort(config);
  for (const auto& listener : current_) {
    if (listener->port == port && listener->route.pool)
      return listener->route.pool->Restore(std::move(state));
  }
}

std::function<std::vector<ListenerSet::Loaded>(const Config&)> ListenerSet::Loader() const {
  std::vector<Place> bound = places_;
  for (Place& place : bound) place.port = nullptr;
  return [bound = std::move(bound), ticket_keys = ticket_keys_](const Config& config) {
    std::vector<Loaded> all;
    for (const auto& settings : config.listeners) {
      Loaded& loaded = all.emplace_back(Loaded{settings});
      try {
        if (std::ranges::none_of(bound,
                                 [&](const Place& place) { return place.IsFor(*settings); })) {
          loaded.address = ListenAddress(settings->listen);
        }
        if (settings->tls) loaded.tls = TlsContext::ForClients(*settings->tls, ticket_keys);
        if (settings->upstream_tls) {
          loaded.upstream_tls = TlsContext::ForUpstreams(*settings->upstream_tls);
        }
      } catch (const std::runtime_error& failure) {
        ThrowFor(*settings, failure);
      }
    }
    return all;
  };
}

Listeners ListenerSet::Prepare(const std::vector<Loaded>& loaded) {
  Listeners next;
  for (const auto& [settings, address, tls, upstream_tls] : loaded) {
    try {
      const auto port = address ? std::make_shared<Port>(workers_) : FindPort(*settings);
      if (address) port->socket = Listen(settings->listen, *address);
      const auto listener = Make(settings, port);
      listener->tls = tls;
      listener->route.upstream_tls = upstream_tls;
      next.push_back(listener);
    } catch (const std::runtime_error& failure) {
      ThrowFor(*settings, failure);
    }
  }
  return next;
}

std::vector<std::shared_ptr<Port>> ListenerSet::Switch(Listeners next) {
  for (const auto& listener : next) {
    PutInForce(listener->route);
    if (InForce(*listener->port)) continue;
    spdlog::info("listening on {} ({})", BoundAddress(listener->port->socket.get()).ToString(),
                 listener->config->name);
  }
  current_ = std::move(next);
  std::vector<std::shared_ptr<Port>> unused;
  for (const Place& place : std::exchange(places_, {})) {
    if (InForce(*place.port)) continue;
    spdlog::info("no longer listening for {}", place.name);
    unused.push_back(place.port);
  }
  for (const auto& listener : current_) {
    places_.push_back({listener->config->name, listener->config->listen, listener->port});
  }
  return unused;
}

bool ListenerSet::InForce(const Port& port) const {
  return std::ranges::any_of(current_,
                             [&](const auto& listener) { return listener->port.get() == &port; });
}

void ListenerSet::Inherit(const std::vector<ListeningSocket>& sockets,
                          TicketKeys::State ticket_keys) {
  ticket_keys_ = std::make_shared<TicketKeys>(std::move(ticket_keys));
  for (const ListeningSocket& socket : sockets) {
    places_.push_back({socket.name, socket.listen, std::make_shared<Port>(workers_)});
    places_.back().port->socket = UniqueFd(socket.fd);
  }
}

std::shared_ptr<const Listener> ListenerSet::Revive(
    const std::shared_ptr<const ListenerConfig>& config) {
  const std::shared_ptr<Port> port = FindPort(*config);
  const auto revived = Make(WithHookTls(config), port ? port : std::make_shared<Port>(workers_));
  // Only a session that has still to shake hands needs these.
  for (const auto& listener : current_) {
    if (config->tls && listener->port == port) revived->tls = listener->tls;
    if (listener->config->upstream_tls == config->upstream_tls) {
      revived->route.upstream_tls = listener->route.upstream_tls;
    }
  }
  if (config->upstream_tls && !revived->route.upstream_tls) {
    try {
      revived->route.upstream_tls = TlsContext::ForUpstreams(*config->upstream_tls);
    } catch (const std::runtime_error& failure) {
      spdlog::warn("{}: its earlier sessions cannot dial: {}", config->name, failure.what());
    }
  }
  const bool shares_pool = std::ranges::any_of(
      current_, [&](const auto& listener) { return listener->route.pool == revived->route.pool; });
  if (!shares_pool) PutInForce(revived->route);
  return revived;
}

// A takeover does not carry `auth.tls`. It comes from a listener in force that has the same hook,
// and best from the session's own.
std::shared_ptr<const ListenerConfig> ListenerSet::WithHookTls(
    const std::shared_ptr<const ListenerConfig>& moved) const {
  if (!moved->auth) return moved;
  auto config = std::make_shared<ListenerConfig>(*moved);
  for (const auto& listener : current_) {
    const std::optional<AuthConfig>& auth = listener->config->auth;
    if (!auth || auth->url != moved->auth->url) continue;
    config->auth->tls = auth->tls;
    if (listener->config->name == moved->name) break;
  }
  return config;
}

}  // namespace idlegate
