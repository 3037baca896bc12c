// Decides what a session's silence means: wait, ping or close.
#pragma once

#include "server/session/step.h"

namespace idlegate::liveness {

struct Verdict {
  TimePoint at = kNever;
  CloseReason reason = CloseReason::kIdleTimeout;
};

// The close that comes first if nothing more happens.
[[nodiscard]] Verdict NextVerdict(const Step& step);
// The earliest moment at which Check() has something to do.
[[nodiscard]] TimePoint NextDeadline(const Step& step);
// What waits on the sockets must have been read since `step.now`.
void Check(Step& step);

// Stops the client's clocks while the gateway does not read, and starts them again.
void Pause(Step& step, Side side);
void Resume(Step& step, Side side);

}  // namespace idlegate::liveness
