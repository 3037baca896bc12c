// Times and durations in few bytes, since a session holds many.
#pragma once

#include <algorithm>
#include <array>
#include <bit>
#include <cstdint>

#include "config/timeouts.h"

namespace idlegate {

// Rounds up, so that a deadline counted from it is never early. Starts as kNever.
class Stamp {
 public:
  static constexpr Duration kResolution = std::chrono::microseconds(50);

  Stamp& operator=(TimePoint time) {
    const uint64_t ticks =
        time >= kNever - kResolution
            ? kUnset
            : static_cast<uint64_t>((time.time_since_epoch() + kResolution - Duration(1)) /
                                    kResolution);
    words_ = {static_cast<uint16_t>(ticks), static_cast<uint16_t>(ticks >> 16),
              static_cast<uint16_t>(ticks >> 32)};
    return *this;
  }

  [[nodiscard]] bool set() const { return ticks() != kUnset; }
  [[nodiscard]] TimePoint time() const {
    return set() ? TimePoint(kResolution * static_cast<int64_t>(ticks())) : kNever;
  }
  [[nodiscard]] TimePoint Plus(Duration delay) const { return After(time(), delay); }
  [[nodiscard]] Duration Until(TimePoint now) const { return now - std::min(time(), now); }

 private:
  static constexpr uint64_t kUnset = (uint64_t{1} << 48) - 1;

  [[nodiscard]] uint64_t ticks() const {
    return uint64_t{words_[0]} | uint64_t{words_[1]} << 16 | uint64_t{words_[2]} << 32;
  }

  std::array<uint16_t, 3> words_{0xffff, 0xffff, 0xffff};
};

// The upper half of a float, which is within 1%.
struct RoughDuration {
  static RoughDuration Of(Duration value) {
    return {
        static_cast<uint16_t>(std::bit_cast<uint32_t>(static_cast<float>(value.count())) >> 16)};
  }
  [[nodiscard]] Duration value() const {
    return Duration(static_cast<int64_t>(std::bit_cast<float>(uint32_t{bits} << 16)));
  }

  uint16_t bits = 0;
};

}  // namespace idlegate
