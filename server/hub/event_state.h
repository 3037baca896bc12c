// What the hub passes to the next process in a takeover.
#pragma once

#include <map>
#include <optional>
#include <string>

#include "server/events/event_log.h"
#include "server/events/sink.h"
#include "server/presence/cluster_store.h"
#include "server/presence/presence.h"

namespace idlegate {

struct EventState {
  Origin origin;
  LogImage log;
  std::map<std::string, SinkState, std::less<>> sinks;  // By name.
  std::optional<ClusterStore::State> cluster;
  Presence::State presence;
};

}  // namespace idlegate
