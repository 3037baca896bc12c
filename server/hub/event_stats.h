// The counters of the event sinks, presence and the auth hook.
#pragma once

#include <array>
#include <cstdint>
#include <vector>

#include "server/auth/auth_hook.h"
#include "server/events/sink.h"

namespace idlegate {

struct EventStats {
  std::array<uint64_t, kEnumNames<EventType>.size()> events{};  // Published, by type.
  std::vector<SinkStats> sinks;                                 // The configured ones.
  uint64_t inbox_events = 0;                                    // From workers, not yet numbered.
  uint64_t history_events = 0;
  uint64_t history_bytes = 0;
  uint64_t log_bytes = 0;
  uint64_t identities = 0;  // Online on this node.
  bool messages_full = false;
  std::array<uint64_t, kAuthOutcomeNames.size()> auth{};
  uint64_t auth_pending = 0;
};

}  // namespace idlegate
