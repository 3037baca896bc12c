// Holds the gateway to deadlines, and remembers the earliest, so that a check need not run before.
#pragma once

#include <algorithm>

#include "tests/sim/fake_kernel.h"

namespace idlegate::sim {

struct Due {
  // For something that has not happened yet.
  void By(TimePoint deadline, const char* otherwise) {
    Expect(now <= deadline, otherwise);
    earliest = std::min(earliest, deadline);
  }

  TimePoint now;
  TimePoint earliest = kNever;
};

}  // namespace idlegate::sim
