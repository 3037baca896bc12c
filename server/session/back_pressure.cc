#include "server/session/back_pressure.h"

#include "server/session/replay.h"

namespace idlegate::back_pressure {
namespace {

// A side is not read while this much of its data waits for the other.
constexpr size_t kRelayHighWater = size_t{64} << 10;

// The last two arise only at `max_buffered`.
enum class Obstacle : uint8_t { kNone, kSlowPeer, kNoRoom, kHeldOutput, kUnfinishedMessage };

Obstacle FindObstacle(const Step& step, Side from, bool assembling) {
  const bool client = from == Side::kClient;
  if (step.state[from].awaits_room()) return Obstacle::kNoRoom;
  const size_t held = client && step.replay ? step.replay->held().size() : 0;
  if (held != 0 && held >= step.config.reconnect->buffer) return Obstacle::kSlowPeer;
  const size_t onward = step.host.Buffered(Other(from));
  const size_t back = step.host.Buffered(from);
  if (onward >= kRelayHighWater || back >= kReplyHighWater) return Obstacle::kSlowPeer;
  // An upstream may have to write before it reads on, so its own backlog does not pause it.
  const bool output = onward + held != 0 || (client && back != 0);
  if (!(output || (client && assembling)) || !step.host.Congested()) return Obstacle::kNone;
  if (output) return Obstacle::kHeldOutput;
  return step.host.MayOverdraw() ? Obstacle::kNone : Obstacle::kUnfinishedMessage;
}

// A side that has hung up is read despite an obstacle if only its end is left to read, or if
// reading to the end is the one way to free its message.
bool ReadToEnd(const Step& step, Side from, Obstacle obstacle) {
  if (obstacle == Obstacle::kNoRoom || !step.host.HungUp(from)) return false;
  return obstacle == Obstacle::kUnfinishedMessage || step.host.Unread(from) == 0;
}

}  // namespace

bool Blocks(Step& step, Side from, bool assembling) {
  const Obstacle obstacle = FindObstacle(step, from, assembling);
  if (obstacle == Obstacle::kNone || ReadToEnd(step, from, obstacle)) return false;
  if (obstacle != Obstacle::kSlowPeer) step.tally.awaits_shared_limit = true;
  return true;
}

}  // namespace idlegate::back_pressure
