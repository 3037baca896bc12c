#include "server/routing/listener_set.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <stdexcept>

#include "server/net/listen.h"

namespace idlegate {

namespace {

[[noreturn]] void ThrowFor(const ListenerConfig& listener, const std::runtime_error& failure) {
  throw std::runtime_error("listener " + listener.label() + ": " + failure.what());
}

// Whether the sessions of one could go on with the upstreams of the other.
bool MaySharePool(const ListenerConfig& one, const ListenerConfig& other) {
  const auto dialect = [](const ListenerConfig& it) {
    return std::tuple(it.protocol, it.preset, it.line_delimiter, it.length,
                      it.upstream_tls.has_value(), it.proxy_protocol.send);
  };
  return one.relayed() && other.relayed() &&
         (one.upstreams == other.upstreams || dialect(one) == dialect(other));
}

// Routes with the same settings share a context, since each may hold all the system's authorities.
std::vector<std::shared_ptr<TlsContext>> LoadUpstreamTls(const ListenerConfig& listener) {
  const std::vector<const ListenerConfig*> served = listener.Served();
  std::vector<std::shared_ptr<TlsContext>> contexts(served.size());
  for (size_t i = 0; i < served.size(); ++i) {
    const std::optional<UpstreamTlsConfig>& settings = served[i]->upstream_tls;
    if (!settings) continue;
    contexts[i] = contexts[std::ranges::find(served, settings, &ListenerConfig::upstream_tls) -
                           served.begin()];
    try {
      if (!contexts[i]) contexts[i] = TlsContext::ForUpstreams(*settings);
    } catch (const std::runtime_error& failure) {
      ThrowFor(*served[i], failure);
    }
  }
  return contexts;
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

const Listener* ListenerSet::Current(const Port* port) const {
  const auto found =
      std::ranges::find(current_, port, [](const auto& listener) { return listener->port.get(); });
  return found != current_.end() ? found->get() : nullptr;
}

const Listener* ListenerSet::CurrentRoute(const Port* port, std::string_view route) const {
  const Listener* listener = Current(port);
  return listener != nullptr ? listener->Find(route) : nullptr;
}

std::shared_ptr<Listener> ListenerSet::Make(const std::shared_ptr<const ListenerConfig>& config,
                                            std::shared_ptr<Port> port) {
  auto listener = std::make_shared<Listener>(Listener{
      .port = std::move(port), .config = config, .route = {config, Protocol::For(config)}});
  if (!config->route.empty()) listener->route_record = listener->port->RecordFor(config->route);
  if (!config->relayed()) return listener;
  std::shared_ptr<UpstreamPool>& pool = listener->route.pool;
  const Listener* other = CurrentRoute(listener->port.get(), config->route);
  if (other != nullptr && MaySharePool(*other->config, *config)) pool = other->route.pool;
  if (!pool) listener->record().pools.push_back(pool = std::make_shared<UpstreamPool>());
  return listener;
}

std::shared_ptr<Listener> ListenerSet::MakeWithRoutes(const Loaded& loaded,
                                                      const std::shared_ptr<Port>& port) {
  auto listener = Make(loaded.config, port);
  listener->tls = loaded.tls;
  if (!loaded.config->routed) listener->route.upstream_tls = loaded.upstream_tls.front();
  for (const auto& config : loaded.config->routes) {
    auto each = Make(config, port);
    each->route.upstream_tls = loaded.upstream_tls[listener->routes.size()];
    listener->table.Add(*config, each->route.protocol->traits().unframed);
    listener->has_relayed_route = listener->has_relayed_route || config->relayed();
    listener->routes.push_back(std::move(each));
  }
  return listener;
}

void ListenerSet::PutInForce(const Route& route) {
  if (!route.pool) return;
  route.pool->Configure(*route.config, control_.Now());
  resolver_.Follow(route.pool);
  prober_.Follow(route.pool, route.config, route.upstream_tls);
}

void ListenerSet::RestorePool(const ListenerConfig& config, UpstreamPool::State state) {
  const Listener* listener = CurrentRoute(FindPort(config).get(), config.route);
  if (listener != nullptr && listener->route.pool) listener->route.pool->Restore(std::move(state));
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
      } catch (const std::runtime_error& failure) {
        ThrowFor(*settings, failure);
      }
      loaded.upstream_tls = LoadUpstreamTls(*settings);
    }
    return all;
  };
}

Listeners ListenerSet::Prepare(const std::vector<Loaded>& loaded) {
  Listeners next;
  for (const Loaded& each : loaded) {
    try {
      const auto port = each.address ? std::make_shared<Port>(workers_) : FindPort(*each.config);
      if (each.address) port->socket = Listen(each.config->listen, *each.address);
      next.push_back(MakeWithRoutes(each, port));
    } catch (const std::runtime_error& failure) {
      ThrowFor(*each.config, failure);
    }
  }
  return next;
}

std::vector<std::shared_ptr<Port>> ListenerSet::Switch(Listeners next) {
  for (const auto& listener : next) {
    for (const Listener* each : listener->Served()) PutInForce(each->route);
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
  if (const Listener* listener = Current(port.get()); listener != nullptr && config->tls) {
    revived->tls = listener->tls;
  }
  for (const auto& listener : current_) {
    if (!config->upstream_tls) break;
    for (const Listener* each : listener->Served()) {
      if (each->config->upstream_tls == config->upstream_tls) {
        revived->route.upstream_tls = each->route.upstream_tls;
      }
    }
  }
  if (config->upstream_tls && !revived->route.upstream_tls) {
    try {
      revived->route.upstream_tls = TlsContext::ForUpstreams(*config->upstream_tls);
    } catch (const std::runtime_error& failure) {
      spdlog::warn("{}: its earlier sessions cannot dial: {}", config->label(), failure.what());
    }
  }
  const Listener* latest = CurrentRoute(port.get(), config->route);
  if (latest == nullptr || latest->route.pool != revived->route.pool) PutInForce(revived->route);
  return revived;
}

// A takeover does not carry `auth.tls`. It comes from a listener in force that has the same hook,
// and best from the session's own.
std::shared_ptr<const ListenerConfig> ListenerSet::WithHookTls(
    const std::shared_ptr<const ListenerConfig>& moved) const {
  if (!moved->auth) return moved;
  auto config = std::make_shared<ListenerConfig>(*moved);
  for (const auto& listener : current_) {
    for (const ListenerConfig* each : listener->config->Served()) {
      if (!each->auth || each->auth->url != moved->auth->url) continue;
      config->auth->tls = each->auth->tls;
      if (each->name == moved->name && each->route == moved->route) return config;
    }
  }
  return config;
}

}  // namespace idlegate
