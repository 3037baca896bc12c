// A listener as the workers see it.
#pragma once

#include <memory>
#include <vector>

#include "server/net/unique_fd.h"
#include "server/routing/admission_limiter.h"
#include "server/routing/stats.h"
#include "server/session/policy.h"
#include "server/transport/tls.h"
#include "server/upstream/upstream_pool.h"

namespace idlegate {

// What lasts across reloads. All workers accept from the one socket, so that none of its queue is
// lost when their number changes.
struct Port {
  struct alignas(64) WorkerStats : ListenerStats {};

  explicit Port(size_t workers) : stats(workers) {}

  UniqueFd socket;
  AdmissionLimiter limiter;
  std::vector<WorkerStats> stats;
};

// One generation of a listener's settings.
struct Listener {
  [[nodiscard]] int64_t descriptors_each() const { return config->relayed() ? 2 : 1; }

  std::shared_ptr<Port> port;
  std::shared_ptr<const ListenerConfig> config;
  std::shared_ptr<const Protocol> protocol;
  std::shared_ptr<TlsContext> tls;
  std::shared_ptr<TlsContext> upstream_tls;
  std::shared_ptr<UpstreamPool> pool;
};

using Listeners = std::vector<std::shared_ptr<const Listener>>;

// A bound socket as it passes from one process to the next.
struct ListeningSocket {
  std::string name;
  HostPort listen;  // As configured.
  int fd = -1;
};

struct Context;

// One worker's use of a Listener. It lasts while it accepts or has connections.
struct Binding : Policy {
  Binding(std::shared_ptr<const Listener> its_listener, Context& its_context, size_t worker)
      : Policy(its_listener->config, its_listener->protocol),
        listener(std::move(its_listener)),
        context(its_context),
        stats(listener->port->stats[worker]) {}

  const std::shared_ptr<const Listener> listener;
  Context& context;
  ListenerStats& stats;
  size_t connections = 0;
  // When to ask a backend's FreezeWatch again, so that most heartbeats take no lock. There are two
  // for each backend: for connections that have not answered a ping, and for those that have.
  std::vector<TimePoint> probe_after;
};

}  // namespace idlegate
