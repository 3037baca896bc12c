// Divides the `drain` setting between closing the sessions and delivering their events.
#pragma once

#include <algorithm>
#include <chrono>

#include "config/timeouts.h"

namespace idlegate {

// Each span counts from the start of the drain.
struct StopPlan {
  Duration spread;        // The closes are spread over this.
  Duration closed_by;     // Connections that still linger are then cut.
  Duration delivered_by;  // Events that a sink has not taken are then given up.
};

constexpr StopPlan PlanStop(Duration drain) {
  // Even the quickest stop has events to deliver.
  const Duration whole = std::max<Duration>(drain, std::chrono::seconds(1));
  const Duration reserve = std::min<Duration>(whole / 2, std::chrono::milliseconds(1500));
  return {.spread = std::min(drain, whole - reserve),
          .closed_by = whole - reserve / 4 * 3,
          .delivered_by = whole - reserve / 4};
}

}  // namespace idlegate
