// Counts the visits in which two features met while something was failing.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace idlegate::sim {

struct Record;

inline constexpr auto kSituationNames = std::to_array<std::string_view>({
    "a client hung up while paused at max_buffered",
    "a client hung up while paused for full sinks",
    "a client hung up while the hook was asked",
    "a duplicate reached no upstream",
    "a duplicate was refused",
    "a broker dropped the older session of a client id",
    "a client's pings found a frozen backend",
});

using Situations = std::array<uint64_t, kSituationNames.size()>;

// For a visit that is over.
void CountSituations(const Record& record, Situations& counts);

}  // namespace idlegate::sim
