// An event as every consumer gets it: numbered, and serialised once.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "config/config.h"

namespace idlegate {

inline constexpr auto kEventTypeNames = std::to_array<std::string_view>(
    {"start", "open", "close", "online", "offline", "message", "gap"});

constexpr std::string_view Name(EventType type) {
  return kEventTypeNames[static_cast<size_t>(type)];
}

struct Event {
  EventType type = EventType::kStart;
  uint64_t seq = 0;  // Of a gap: the last one lost.
  std::string json;  // One line, without its ending.
};

using EventPtr = std::shared_ptr<const Event>;

}  // namespace idlegate
