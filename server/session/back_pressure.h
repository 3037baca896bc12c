// Decides when a side is left unread, and when a session that holds memory has stopped moving.
#pragma once

#include "server/session/step.h"

namespace idlegate::back_pressure {

// Pauses and resumes each side, as its buffers and the gateway's shared limits now demand.
void Apply(Step& step);

// The client is in the middle of a message that is too large to be held as a matter of course.
[[nodiscard]] bool Assembling(const Session& session);
// From when the session counts as stuck at `max_buffered`, unless it moves. kNever while it is the
// gateway that it waits for.
[[nodiscard]] TimePoint StuckAt(const Step& step);

}  // namespace idlegate::back_pressure
