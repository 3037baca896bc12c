// All workers' counters, added up.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "server/routing/stats.h"
#include "server/transport/tls_files.h"
#include "server/upstream/upstream_pool.h"

namespace idlegate {

struct WorkerPoolStats {
  // A listener has one, and another for each route that is in force or still has connections.
  struct Listener {
    std::string name;
    std::string route;
    ListenerStats stats;
    std::vector<UpstreamStatus> upstreams;
    std::vector<std::pair<std::string_view, FileExpiry>> expiries;  // By "tls" or "upstream_tls".
  };

  std::vector<Listener> listeners;
  Histogram loop_lag;
  int64_t workers = 0;
  int64_t connections = 0;  // Also those in a handshake or closing.
  int64_t buffered_bytes = 0;
  int64_t descriptor_capacity = 0;
};

}  // namespace idlegate
