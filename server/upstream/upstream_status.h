// A backend as the admin API and the metrics show it.
#pragma once

#include <cstdint>
#include <string>

#include "config/names.h"
#include "config/timeouts.h"

namespace idlegate {

enum class UpstreamState : uint8_t { kUp, kDown, kDraining, kRemoved };
template <>
inline constexpr auto kEnumNames<UpstreamState> = EnumWords("up", "down", "draining", "removed");

struct UpstreamStatus {
  [[nodiscard]] bool IsAt(std::string_view text) const {
    return text == upstream || text == address;
  }

  std::string upstream;  // As configured.
  std::string address;
  UpstreamState state = UpstreamState::kUp;
  TimePoint since;
  std::string cause;  // Why it is down, whatever its state. Empty while it works.
  int64_t connections = 0;
  int64_t connect_failures = 0;  // Of the whole upstream.
};

}  // namespace idlegate
