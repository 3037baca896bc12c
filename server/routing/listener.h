// A listener, which is what a client meets at a port, and the route that then serves it.
#pragma once

#include <memory>
#include <string>
#include <vector>

#include "server/net/unique_fd.h"
#include "server/protocol/protocol.h"
#include "server/routing/admission_limiter.h"
#include "server/routing/stats.h"
#include "server/transport/tls.h"
#include "server/upstream/upstream_pool.h"

namespace idlegate {

// What lasts across reloads. All workers accept from the one socket, so that none of its queue is
// lost when their number changes.
struct Port {
  struct alignas(64) WorkerStats : ListenerStats {};

  explicit Port(size_t workers) : stats(workers) {}

  // The one in force, and earlier ones that still have sessions. Only for the control loop.
  [[nodiscard]] std::vector<std::shared_ptr<UpstreamPool>> Pools() {
    std::erase_if(pools, [](const auto& pool) { return pool.expired(); });
    std::vector<std::shared_ptr<UpstreamPool>> alive;
    for (const auto& weak : pools) {
      if (auto pool = weak.lock()) alive.push_back(std::move(pool));
    }
    return alive;
  }

  UniqueFd socket;
  std::vector<std::weak_ptr<UpstreamPool>> pools;
  AdmissionLimiter limiter;
  std::vector<WorkerStats> stats;
};

// How a session is served: its protocol, its timeouts and its upstreams.
struct Route {
  std::shared_ptr<const ListenerConfig> config;
  std::shared_ptr<const Protocol> protocol;
  std::shared_ptr<UpstreamPool> pool;  // Null where the gateway is the server.
  std::shared_ptr<TlsContext> upstream_tls;
};

// One generation of a port's settings: its TLS, its limits, and the route of its clients.
struct Listener {
  [[nodiscard]] int64_t descriptors_each() const { return route.pool ? 2 : 1; }
  // Those that it has, each with its key in the configuration.
  [[nodiscard]] auto TlsContexts() const {
    std::vector<std::pair<std::string_view, std::shared_ptr<TlsContext>>> all;
    if (tls) all.emplace_back("tls", tls);
    if (route.upstream_tls) all.emplace_back("upstream_tls", route.upstream_tls);
    return all;
  }

  std::shared_ptr<Port> port;
  std::shared_ptr<const ListenerConfig> config;
  std::shared_ptr<TlsContext> tls;
  Route route;
};

using Listeners = std::vector<std::shared_ptr<const Listener>>;

// A bound socket as it passes from one process to the next.
struct ListeningSocket {
  std::string name;
  HostPort listen;  // As configured.
  int fd = -1;
};

}  // namespace idlegate
