#include "server/session/back_pressure.h"

#include <algorithm>

#include "server/session/liveness.h"
#include "server/session/output.h"
#include "server/session/output_watch.h"

namespace idlegate::back_pressure {
namespace {

// A side is not read while this much of its data waits for the other.
constexpr size_t kRelayHighWater = size_t{64} << 10;
// Holding less than this for parsing does not count as holding a buffer.
constexpr size_t kSmallHolding = 4096;
// Full sinks still take this much from a client that has hung up, so that its socket is freed.
constexpr size_t kLastMessages = size_t{16} << 10;
// A reader's progress is sampled once a second, and must not be missed.
constexpr Duration kLeastPatience = std::chrono::seconds(2);
constexpr Duration kMostPatience = std::chrono::seconds(30);

enum class Obstacle : uint8_t { kNone, kSlowPeer, kFullSinks, kHeldOutput, kUnfinishedMessage };

bool ClientsTurn(const Session& session) {
  return session.phase <= Phase::kGreeting || session.phase == Phase::kRunning;
}

Obstacle FindObstacle(const Step& step, Side from) {
  const Session& session = step.session;
  const bool client = from == Side::kClient;
  if (client && session.awaits_room) return Obstacle::kFullSinks;
  const size_t onward = step.host.Buffered(Other(from));
  const size_t back = step.host.Buffered(from);
  if (onward >= kRelayHighWater || back >= output::kReplyHighWater) return Obstacle::kSlowPeer;
  // An upstream may have to write before it reads on, so its own backlog does not pause it.
  const bool output = onward != 0 || (client && back != 0);
  if (!(output || (client && Assembling(session))) || !step.host.Congested())
    return Obstacle::kNone;
  if (output) return Obstacle::kHeldOutput;
  return step.host.MayOverdraw() ? Obstacle::kNone : Obstacle::kUnfinishedMessage;
}

// How much is still read, past an obstacle, from a side that has hung up.
size_t ReadAfterHangUp(Obstacle obstacle) {
  // Only reading to its end can free the message.
  if (obstacle == Obstacle::kUnfinishedMessage) return SIZE_MAX;
  return obstacle == Obstacle::kFullSinks ? kLastMessages : 0;
}

bool Blocked(Step& step, Side from) {
  const Session& session = step.session;
  const Link& link = session.links[from];
  const bool discarded =
      !session.Relays(from) || (session.phase == Phase::kRefusing && from == Side::kClient);
  if (!link.connected || link.finished || discarded) return false;
  const Obstacle obstacle = FindObstacle(step, from);
  if (obstacle == Obstacle::kNone) return false;
  if (step.host.HungUp(from) && step.host.Unread(from) <= ReadAfterHangUp(obstacle)) return false;
  if (obstacle != Obstacle::kSlowPeer) step.tally.pressed = true;
  return true;
}

}  // namespace

void Apply(Step& step) {
  for (const Side side : kSides) {
    const bool blocked = Blocked(step, side);
    if (blocked && !step.session.links[side].paused) liveness::Pause(step, side);
    if (!blocked && step.session.links[side].paused) liveness::Resume(step, side);
  }
  liveness::FollowPause(step);
}

bool Assembling(const Session& session) {
  return session.unfinished_bytes() > kSmallHolding && ClientsTurn(session);
}

TimePoint StuckAt(const Step& step) {
  const Session& session = step.session;
  const Side reader = step.host.Buffered(Side::kClient) >= step.host.Buffered(Side::kUpstream)
                          ? Side::kClient
                          : Side::kUpstream;
  if (step.host.Buffered(reader) != 0) {
    const OutputWatch* watch = output_watch::Waiting(session, reader);
    if (watch == nullptr) return kNever;
    // A reader that has gone on after long gaps is given as long again.
    const TimePoint slow_since = reader == Side::kClient ? session.extra->slow_since : kNever;
    const Duration slow_for = watch->progress_at - std::min(slow_since, watch->progress_at);
    return watch->progress_at + std::clamp(slow_for, kLeastPatience, kMostPatience);
  }
  if (!ClientsTurn(session) || session.unheard_since() != kNever) return kNever;
  return (session.unfinished_bytes() != 0 ? session.client_data : session.data)
      .Plus(kLeastPatience);
}

}  // namespace idlegate::back_pressure
