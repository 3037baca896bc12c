// Durations as people write them: 500ms, 30 s, 1.5m, 1h30m, 7d, off.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "config/timeouts.h"

namespace idlegate {

// Twice this still fits in a Duration, which leaves room for any jitter.
inline constexpr Duration kMaxDuration = std::chrono::days(36500);

// Zero to kMaxDuration, or kOff for "off". On failure, `cause` says what is wrong with `text`.
std::optional<Duration> ParseDuration(std::string_view text, std::string& cause);

// Likewise, but at least a millisecond: a timeout of zero would close everyone.
std::optional<Duration> ParseTimeout(std::string_view text, std::string& cause);

// Text that ParseDuration() reads back exactly. `duration` is not negative.
std::string FormatDuration(Duration duration);

}  // namespace idlegate
