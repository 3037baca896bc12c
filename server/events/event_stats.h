// The counters of the event sinks, presence and the auth hook.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>
#include <vector>

#include "server/events/event.h"

namespace idlegate {

enum class AuthOutcome : uint8_t { kAdmitted, kDenied, kTimeout, kError, kOverloaded };

inline constexpr auto kAuthOutcomeNames =
    std::to_array<std::string_view>({"admitted", "denied", "timeout", "error", "overloaded"});

struct SinkStats {
  std::string_view name;  // "stdout", "webhook" or "redis".
  bool up = true;         // Its last attempt worked.
  uint64_t queued_events = 0;
  uint64_t queued_bytes = 0;
  uint64_t delivered = 0;
  uint64_t dropped = 0;
  uint64_t failures = 0;
};

struct EventStats {
  std::array<uint64_t, kEventTypeNames.size()> events{};  // Published, by type.
  std::vector<SinkStats> sinks;                           // The configured ones.
  uint64_t inbox_events = 0;                              // From workers, not yet numbered.
  uint64_t history_events = 0;
  uint64_t history_bytes = 0;
  uint64_t identities = 0;  // Online on this node.
  bool messages_full = false;
  std::array<uint64_t, kAuthOutcomeNames.size()> auth{};
  uint64_t auth_pending = 0;
};

}  // namespace idlegate
