// Translates the loop's monotonic time to a clock that counts from 1970.
#pragma once

#include <algorithm>
#include <chrono>

#include "config/timeouts.h"

namespace idlegate {

using WallTime = std::chrono::system_clock::time_point;

class ClockOffset {
 public:
  // The other clock read `reading` at some moment from `before` to `after`. The offset moves only
  // as far as that proves it wrong, so delays add no jitter, and a jump is followed at once.
  void Observe(TimePoint before, WallTime reading, TimePoint after) {
    const Duration since_epoch = reading.time_since_epoch();
    offset_ = std::clamp(offset_, since_epoch - after.time_since_epoch(),
                         since_epoch - before.time_since_epoch());
  }

  [[nodiscard]] WallTime ToWall(TimePoint time) const {
    return WallTime(time.time_since_epoch() + offset_);
  }

 private:
  Duration offset_{};
};

}  // namespace idlegate
