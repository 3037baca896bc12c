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

// Samples whether each side has taken its output.
void LookAtOutput(Step& step);

void Pause(Step& step, Side side);
void Resume(Step& step, Side side);
// Stops a paused client's clocks once bytes of its own wait unread, and starts them when it is
// read again. Until then its silence is its own.
void FollowPause(Step& step);
// Gives a client back the time for which its handshake waited on the gateway.
void CreditHandshake(Step& step, Duration lost);

}  // namespace idlegate::liveness
