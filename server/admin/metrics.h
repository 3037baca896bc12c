// The gateway's counters in Prometheus's text format.
#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "server/admin/http_stats.h"
#include "server/admin/operations.h"
#include "server/control/pool_stats.h"
#include "server/hub/event_stats.h"

namespace idlegate::admin {

struct Readings {
  std::string node;
  std::string boot;
  bool ready = false;
  WorkerPoolStats workers;
  EventStats events;
  HttpStats http;
  uint64_t event_streams = 0;
  uint64_t event_stream_gaps = 0;
  std::vector<ProcessCounter> process;
};

// Every label comes from the configuration or from a fixed list, never from a client.
std::string MetricsText(const Readings& readings);

}  // namespace idlegate::admin
