// Writes to a side: relayed bytes as they come, the gateway's own frames only between frames.
#pragma once

#include <string_view>

#include "server/session/step.h"

namespace idlegate::output {

// A side is not read while this much waits for itself. Relayed data alone stays below it, so that
// a peer which writes before it reads is not locked out.
inline constexpr size_t kReplyHighWater = size_t{512} << 10;

// The gateway may still write frames of its own to this side.
[[nodiscard]] bool Accepts(const Step& step, Side to);

// `bytes` must last until Flush().
void Forward(Step& step, Side to, std::string_view bytes);
// Copies bytes that need no boundary, such as a handshake's.
void Write(Step& step, Side to, std::string_view bytes);
// Writes `frame` now or at the next boundary that allows it. False if too many wait already.
bool Insert(Step& step, Side to, Boundary needs, std::string_view frame);
// Likewise for whole messages to the client, which it takes out of `frames`.
bool InsertMessages(Step& step, SharedQueue& frames);
// How much of the gateway's own waits for a boundary towards the client.
[[nodiscard]] size_t Deferred(const Session& session);
// The stream towards `to` now stands at `boundary`.
void Reached(Step& step, Side to, Boundary boundary);

void Flush(Step& step);

}  // namespace idlegate::output
