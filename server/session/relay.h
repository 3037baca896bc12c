// Moves frames: data to the other side or to the gateway's own service, heartbeats no further.
#pragma once

#include <span>
#include <string_view>

#include "server/session/step.h"

namespace idlegate::relay {

// This much of an unfinished frame counts as heard: a slow upload lives, and a drip does not.
inline constexpr size_t kBytesThatCount = 1024;

// Returns how much of `input` it took; the rest is undecided. `input` must last until the flush.
size_t Frames(Step& step, Side from, std::span<char> input);
// `size` more bytes of an unfinished frame have come from the client.
void PartOfFrame(Step& step, size_t size);
// The stream from `from` has ended, and `held` never became a heartbeat.
void LastBytes(Step& step, Side from, std::string_view held, bool clean);

}  // namespace idlegate::relay
