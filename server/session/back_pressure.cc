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
// A reader's progress is sampled once a second, and must not be missed.
constexpr Duration kLeastPatience = std::chrono::seconds(2);
constexpr Duration kMostPatience = std::chrono::seconds(30);

enum class Obstacle : uint8_t { kNone, kSlowPeer, kNoRoom, kHeldOutput, kUnfinishedMessage };

bool ClientsTurn(const Session& session) {
  return session.phase <= Phase::kGreeting || session.phase == Phase::kRunning;
}

Obstacle FindObstacle(const Step& step, Side from) {
  const Session& session = step.session;
  const bool client = from == Side::kClient;
  if (client && session.awaits_room) return Obstacle::kNoRoom;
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

// Whether a side that has hung up is read past an obstacle.
bool ReadToEnd(const Step& step, Side from, Obstacle obstacle) {
  if (obstacle == Obstacle::kNoRoom || !step.host.HungUp(from)) return false;
  // Only reading to its end can free the message.
  return obstacle == Obstacle::kUnfinishedMessage || step.host.Unread(from) == 0;
}

// The end of the stream would make a message of an unfinished line.
bool EndNeedsRoom(Step& step) {
  return step.config.messages == Messages::kEvent && step.traits.fin_ends_message &&
         step.session.phase == Phase::kRunning && step.session.unfinished_bytes() != 0 &&
         step.host.HungUp(Side::kClient) == StreamEnd::kClean && !step.host.MayPublish();
}

bool Blocked(Step& step, Side from) {
  const Session& session = step.session;
  const Link& link = session.links[from];
  const bool discarded =
      !session.Relays(from) || (session.phase == Phase::kRefusing && from == Side::kClient);
  if (!link.connected || link.finished || discarded) return false;
  const Obstacle obstacle = FindObstacle(step, from);
  if (obstacle == Obstacle::kNone || ReadToEnd(step, from, obstacle)) return false;
  if (obstacle != Obstacle::kSlowPeer) step.tally.pressed = true;
  return true;
}

}  // namespace

void Apply(Step& step) {
  if (EndNeedsRoom(step)) step.session.awaits_room = true;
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
