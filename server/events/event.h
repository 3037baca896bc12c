// An event as every consumer gets it: numbered, and serialised once.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <string>
#include <string_view>

#include "config/config.h"
#include "config/names.h"

namespace idlegate {

constexpr std::string_view Name(EventType type) {
  return kEnumNames<EventType>[static_cast<size_t>(type)];
}

// The run of a gateway that numbered an event. The log may hold events of several.
struct Origin {
  std::string node;
  std::string boot;

  bool operator==(const Origin&) const = default;
};

using OriginPtr = std::shared_ptr<const Origin>;

struct Event {
  EventType type = EventType::kStart;
  uint64_t seq = 0;  // Of a gap: the last one lost.
  OriginPtr origin;
  std::string_view json;                     // One line, without its ending.
  std::shared_ptr<const std::string> owner;  // Keeps `json` alive, on any thread.
};

// Gives the event its own copy of its JSON, so that it keeps no segment of the log in memory.
inline Event Detached(Event event) {
  event.owner = std::make_shared<const std::string>(event.json);
  event.json = *event.owner;
  return event;
}

}  // namespace idlegate
