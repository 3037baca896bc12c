#include "tests/sim/record.h"

#include <algorithm>

namespace idlegate::sim {
namespace {

bool PausesInFrames(const Habits& habits, Duration unit) {
  return std::ranges::any_of(habits.sends,
                             [&](const Habits::Send& send) { return send.pause > unit / 8; });
}

}  // namespace

bool Record::Present() const {
  return opened() && !reason && client().leaving_at == kNever && !client().socket.dead;
}

bool Record::Served() const {
  if (!config.relayed()) return true;
  // With TLS, the backend's reply is all that the gateway needs.
  return upstream() != nullptr &&
         (!script.upstream_tls || upstream()->socket.last_arrival != TimePoint());
}

bool Record::ClientIsLive() const {
  const Peer& peer = client();
  if (peer.Since(peer.habits.mute_at) || peer.socket.vanished) return false;
  if (PausesInFrames(visit.habits[Side::kClient], script.unit)) return false;
  const bool answers = config.heartbeat.interval != kOff && !StoppedTaking(peer);
  return answers || peer.habits.beat_every != kOff;
}

bool Record::UpstreamIsSound() const {
  const Habits& habits = visit.habits[Side::kUpstream];
  return upstream() != nullptr && !PausesInFrames(habits, script.unit) &&
         !StoppedTaking(*upstream()) && !upstream()->Since(habits.mute_at);
}

bool Record::Assembling() const {
  const Peer& peer = client();
  if (script.publishes) {
    return messages < peer.begun_bodies.size() &&
           peer.begun_bodies[messages].size() > kSmallMessage;
  }
  return !config.relayed() && script.dialect.manners().websocket &&
         peer.begun_echo.size() > peer.got.size() + kSmallMessage;
}

bool Record::MessageWaits() const {
  return script.publishes && messages < client().begun_bodies.size();
}

bool Record::EndedByPeers() const {
  using enum CloseReason;
  return !verdict && (reason == kClientClosed || reason == kClientReset ||
                      reason == kUpstreamClosed || reason == kUpstreamReset);
}

}  // namespace idlegate::sim
