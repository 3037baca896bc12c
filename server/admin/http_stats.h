// The admin server's own counters.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace idlegate::admin {

inline constexpr auto kStatusClassNames =
    std::to_array<std::string_view>({"2xx", "3xx", "4xx", "5xx"});

struct HttpStats {
  uint64_t connections = 0;
  std::array<uint64_t, kStatusClassNames.size()> answers{};
  uint64_t timed_out = 0;
  uint64_t crowded_out = 0;
};

}  // namespace idlegate::admin
