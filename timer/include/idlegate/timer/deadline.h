// Turns every way of saying "when" into a point on the monotonic clock, without wrapping.
#pragma once

#include <chrono>
#include <concepts>
#include <cstdint>
#include <ratio>
#include <type_traits>

namespace idlegate {

using Duration = std::chrono::steady_clock::duration;
using TimePoint = std::chrono::steady_clock::time_point;

namespace detail {

// Rounds up, and stops at the ends of Duration's range. NaN gives the upper end.
template <class Rep, class Period>
constexpr Duration SaturatingCeil(std::chrono::duration<Rep, Period> value) {
  if constexpr (std::is_same_v<decltype(value), Duration>) {
    return value;
  } else {
    using Wide = std::chrono::duration<long double, Duration::period>;
    const long double wide = Wide(value).count();
    if (wide <= static_cast<long double>(Duration::min().count())) return Duration::min();
    if (!(wide < static_cast<long double>(Duration::max().count()))) return Duration::max();
    if constexpr (std::integral<Rep> && std::ratio_divide<Period, Duration::period>::den == 1) {
      return std::chrono::duration_cast<Duration>(value);
    } else {
      return std::chrono::ceil<Duration>(Wide(wide));
    }
  }
}

constexpr TimePoint SaturatingAdd(TimePoint start, Duration delay) {
  Duration::rep sum = 0;
  if (__builtin_add_overflow(start.time_since_epoch().count(), delay.count(), &sum)) {
    return delay.count() > 0 ? TimePoint::max() : TimePoint::min();
  }
  return TimePoint(Duration(sum));
}

// The number of the tick that holds `time`. Tick n ends at, and includes, n * tick.
constexpr std::int64_t TickOf(TimePoint time, Duration tick) {
  const std::int64_t count = time.time_since_epoch().count();
  if (count <= 0) [[unlikely]] {
    return count / tick.count();
  }
  const auto before = static_cast<std::uint64_t>(count - 1);
  return static_cast<std::int64_t>(before / static_cast<std::uint64_t>(tick.count())) + 1;
}

}  // namespace detail

// A length of time: any std::chrono duration, or an integer number of milliseconds.
class Delay {
 public:
  template <class Rep, class Period>
  constexpr Delay(std::chrono::duration<Rep, Period> length)
      : length_(detail::SaturatingCeil(length)) {}

  template <std::integral Integer>
    requires(!std::same_as<Integer, bool>)
  constexpr Delay(Integer milliseconds)
      : Delay(std::chrono::duration<Integer, std::milli>(milliseconds)) {}

  [[nodiscard]] constexpr Duration length() const { return length_; }

 private:
  Duration length_;
};

// A moment: a steady_clock time point, or a Delay from now. Only the latter reads the clock.
// Whatever lies past the clock's range becomes TimePoint::max(), which never comes.
class Deadline {
 public:
  template <class Unit>
  constexpr Deadline(std::chrono::time_point<std::chrono::steady_clock, Unit> time)
      : time_(detail::SaturatingCeil(time.time_since_epoch())) {}

  template <std::convertible_to<Delay> Length>
  Deadline(Length delay)
      : time_(detail::SaturatingAdd(std::chrono::steady_clock::now(), Delay(delay).length())) {}

  [[nodiscard]] constexpr TimePoint time() const { return time_; }

 private:
  TimePoint time_;
};

}  // namespace idlegate
