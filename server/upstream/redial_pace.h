// Spaces out the redials of one listener's sessions, on all workers.
#pragma once

#include <algorithm>

#include "config/timeouts.h"

namespace idlegate {

class RedialPace {
 public:
  // No second may have more than `per_second`, although a few redials go at once.
  void set_rate(double per_second) {
    const std::chrono::duration<double> period = std::chrono::seconds(1) + kTolerance;
    spacing_ = std::chrono::duration_cast<Duration>(period / per_second);
  }
  [[nodiscard]] Duration spacing() const { return spacing_; }

  // Takes a turn and returns `now`, or else returns when to ask again. An urgent session that was
  // turned away keeps the next turn from those that are not.
  [[nodiscard]] TimePoint Take(TimePoint now, bool urgent) {
    const TimePoint free_at = std::max(next_ - kTolerance, urgent ? TimePoint() : reserved_until_);
    if (now >= free_at) {
      next_ = std::max(next_, now) + spacing_;
      return now;
    }
    if (urgent) reserved_until_ = free_at + kTolerance;
    return free_at;
  }

 private:
  // Timers run up to a millisecond late, which must not slow the pace.
  static constexpr Duration kTolerance = std::chrono::milliseconds(3);

  Duration spacing_{};
  TimePoint next_;
  TimePoint reserved_until_;
};

}  // namespace idlegate
