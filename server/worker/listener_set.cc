#include "server/worker/listener_set.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <stdexcept>

#include "server/net/listen.h"

namespace idlegate {

// A listener is known by its address, and by its name too where the kernel picks the port.
std::shared_ptr<Port> ListenerSet::FindPort(const ListenerConfig& config) const {
  const auto place = std::ranges::find_if(places_, [&](const Place& known) {
    return known.listen == config.listen && (config.listen.port != 0 || known.name == config.name);
  });
  return place != places_.end() ? place->port : nullptr;
}

std::shared_ptr<Listener> ListenerSet::Make(const std::shared_ptr<const ListenerConfig>& config,
                                            std::shared_ptr<Port> port) {
  auto listener = std::make_shared<Listener>(
      Listener{.port = std::move(port), .config = config, .protocol = Protocol::For(config)});
  if (!config->relayed()) return listener;
  // Counts and health carry over while the list stays the same.
  for (const auto& other : current_) {
    if (other->port == listener->port && other->config->upstreams == config->upstreams) {
      listener->pool = other->pool;
      return listener;
    }
  }
  listener->pool = std::make_shared<UpstreamPool>(config->upstreams);
  resolver_.Follow(listener->pool);
  return listener;
}

Listeners ListenerSet::Prepare(const Config& config) {
  Listeners next;
  for (const auto& settings : config.listeners) {
    try {
      std::shared_ptr<Port> port = FindPort(*settings);
      if (!port || std::ranges::find(next, port, &Listener::port) != next.end()) {
        port = std::make_shared<Port>(workers_);
        port->socket = Listen(settings->listen);
      }
      const auto listener = Make(settings, std::move(port));
      if (settings->tls) listener->tls = TlsContext::ForClients(*settings->tls, ticket_keys_);
      if (settings->upstream_tls) {
        listener->upstream_tls = TlsContext::ForUpstreams(*settings->upstream_tls);
      }
      next.push_back(listener);
    } catch (const std::runtime_error& failure) {
      throw std::runtime_error("listener " + settings->name + ": " + failure.what());
    }
  }
  return next;
}

std::vector<std::shared_ptr<Port>> ListenerSet::Switch(Listeners next) {
  for (const auto& listener : next) {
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

void ListenerSet::Inherit(const std::vector<ListeningSocket>& sockets, std::string ticket_keys) {
  ticket_keys_ = std::move(ticket_keys);
  for (const ListeningSocket& socket : sockets) {
    places_.push_back({socket.name, socket.listen, std::make_shared<Port>(workers_)});
    places_.back().port->socket = UniqueFd(socket.fd);
  }
}

std::shared_ptr<const Listener> ListenerSet::Revive(
    const std::shared_ptr<const ListenerConfig>& config) {
  const std::shared_ptr<Port> port = FindPort(*config);
  return Make(config, port ? port : std::make_shared<Port>(workers_));
}

}  // namespace idlegate
