// Follows whether each side takes its output. The kernel sends no event for that, so while
// something may be waiting it is sampled.
#pragma once

#include "server/session/step.h"

namespace idlegate::output_watch {

// Below this, waiting bytes are only in flight, and hold up nothing behind them.
inline constexpr uint64_t kBacklogBytes = 4096;

void Written(Step& step, Side to);

// What one look at a side found.
struct Sample : SendProgress {
  bool advanced = false;  // Since the look before, at which bytes waited.
  bool drained = false;   // Likewise, from a backlog.
};
Sample Take(Step& step, Side to);
// Sets the time of the next look, or none.
void Schedule(Step& step);

// Null unless output is known to wait for this side.
[[nodiscard]] const OutputWatch* Waiting(const Session& session, Side to);
// When a client that was last heard at `heard` has taken nothing for too long.
[[nodiscard]] TimePoint ClientDeadline(const Step& step, const OutputWatch& watch, TimePoint heard);
// The side's host answers while its reader is behind, and `timeouts.write` bounds that.
[[nodiscard]] bool HeldUp(const Step& step, Side to);
// The client may still be reading bytes that its host took earlier.
[[nodiscard]] bool ClientSlow(const Step& step);

}  // namespace idlegate::output_watch
