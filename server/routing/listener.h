// A listener, which is what a client meets at a port, and the route that then serves it.
#pragma once

#include <map>
#include <memory>
#include <string>
#include <vector>

#include "server/net/unique_fd.h"
#include "server/protocol/protocol.h"
#include "server/routing/admission_limiter.h"
#include "server/routing/route_table.h"
#include "server/routing/stats.h"
#include "server/transport/tls.h"
#include "server/upstream/upstream_pool.h"

namespace idlegate {

// What lasts of a route across reloads.
struct RouteRecord {
  struct alignas(64) WorkerStats : ListenerStats {};

  explicit RouteRecord(size_t workers) : stats(workers) {}

  // The one in force, and earlier ones that still have sessions. Only for the control loop.
  [[nodiscard]] std::vector<std::shared_ptr<UpstreamPool>> Pools();

  std::vector<std::weak_ptr<UpstreamPool>> pools;
  std::vector<WorkerStats> stats;
};

// What lasts of a listener. Its own record is for the connections that are on no named route. All
// workers accept from the one socket, so that none of its queue is lost when their number changes.
struct Port : RouteRecord {
  using RouteRecord::RouteRecord;

  // These three are only for the control loop. A record lasts while its route is in force or has
  // connections.
  [[nodiscard]] std::shared_ptr<RouteRecord> RecordFor(const std::string& route);
  [[nodiscard]] std::map<std::string, std::shared_ptr<RouteRecord>> RouteRecords();
  [[nodiscard]] std::vector<std::shared_ptr<UpstreamPool>> AllPools();

  UniqueFd socket;
  AdmissionLimiter limiter;

 private:
  std::map<std::string, std::weak_ptr<RouteRecord>> records_;
};

// How a session is served: its protocol, its timeouts and its upstreams.
struct Route {
  std::shared_ptr<const ListenerConfig> config;
  std::shared_ptr<const Protocol> protocol;
  std::shared_ptr<UpstreamPool> pool;  // Null where the gateway is the server.
  std::shared_ptr<TlsContext> upstream_tls;
};

struct Listener;
using Listeners = std::vector<std::shared_ptr<const Listener>>;

// One generation of a port's settings: its TLS, its limits, and the route of its clients. Each of a
// port's named routes is a Listener too, so that a session keeps no other route alive.
struct Listener {
  [[nodiscard]] int64_t descriptors_each() const { return route.pool || has_relayed_route ? 2 : 1; }
  [[nodiscard]] RouteRecord& record() const { return route_record ? *route_record : *port; }
  // Its routes, or else itself.
  [[nodiscard]] std::vector<const Listener*> Served() const;
  // The route of this name, or null. A listener without routes is its own, with the empty name.
  [[nodiscard]] const Listener* Find(std::string_view route_name) const;
  // Those that it has, each with its key in the configuration.
  [[nodiscard]] std::vector<std::pair<std::string_view, std::shared_ptr<TlsContext>>> TlsContexts()
      const;

  std::shared_ptr<Port> port;
  std::shared_ptr<const ListenerConfig> config;
  std::shared_ptr<TlsContext> tls;  // A named route has none: the handshake is over by then.
  Route route;
  std::shared_ptr<RouteRecord> route_record;  // Of a named route.

  // With `config->routed`, unless it came in a takeover. Its own `route` then serves nobody.
  Listeners routes;
  RouteTable table;
  bool has_relayed_route = false;
};

// A bound socket as it passes from one process to the next.
struct ListeningSocket {
  std::string name;
  HostPort listen;  // As configured.
  int fd = -1;
};

}  // namespace idlegate
