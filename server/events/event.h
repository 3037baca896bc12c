// An event as every consumer gets it: numbered, and serialised once.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

namespace idlegate {

// The values are part of the handoff format.
enum class EventType : uint8_t { kStart, kOpen, kClose, kOnline, kOffline, kMessage, kGap };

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
