// Decides when a side is left unread.
#pragma once

#include "server/session/step.h"

namespace idlegate::back_pressure {

// A side is not read while this much output waits for that same side. Relayed data alone stays
// below it, so that a peer which writes before it reads is not locked out.
inline constexpr size_t kReplyHighWater = size_t{512} << 10;

// Whether a side that is still being read from should be paused. `assembling` says that the client
// is in the middle of a large message.
[[nodiscard]] bool Blocks(Step& step, Side from, bool assembling);

}  // namespace idlegate::back_pressure
