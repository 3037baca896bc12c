// The facts of one visit, as its peers, the hook and the events gave them. The checks only read it.
#pragma once

#include <memory>
#include <optional>
#include <vector>

#include "server/session/session.h"
#include "tests/sim/circumstances.h"
#include "tests/sim/script.h"

namespace idlegate::sim {

// The timer's millisecond and the gathering's, for a ping and for a verdict.
inline constexpr Duration kSlack = std::chrono::milliseconds(5);
// How long a claim may wait for the outcome of another.
inline constexpr Duration kClaimWait = std::chrono::seconds(5);
// How long a holder may make no progress at `max_buffered`.
inline constexpr Duration kStuck = std::chrono::seconds(2);
// How long a client may keep the turn to finish its message at `max_buffered`.
inline constexpr Duration kTurn = std::chrono::seconds(10);
// A message above this size can be paused at `max_buffered`.
inline constexpr size_t kSmallMessage = 4000;

struct Record {
  [[nodiscard]] const Peer& client() const { return *peers[Side::kClient]; }
  [[nodiscard]] const Peer* upstream() const { return peers[Side::kUpstream].get(); }
  [[nodiscard]] bool opened() const { return session != 0; }
  // It is a session, and its client has not begun to leave.
  [[nodiscard]] bool Present() const;
  // Its upstream is connected, or it needs none.
  [[nodiscard]] bool Served() const;
  [[nodiscard]] bool ClientIsLive() const;
  // By its own habits, whether or not the backends are frozen.
  [[nodiscard]] bool UpstreamIsSound() const;
  // The gateway collects a message of its that is not small.
  [[nodiscard]] bool Assembling() const;
  // The client has begun a message that is not yet published.
  [[nodiscard]] bool MessageWaits() const;
  // The session ran to its end, and no verdict cut it short.
  [[nodiscard]] bool EndedByPeers() const;

  const Script& script;
  const ListenerConfig& config;
  const Circumstances& circumstances;
  const Visit& visit;
  const TimePoint connected_at;

  PerSide<std::unique_ptr<Peer>> peers;
  std::vector<const Record*> namesakes;  // The other clients with its identity.
  const FakeSocket* dialled = nullptr;   // The latest attempt to reach an upstream.
  TimePoint dialled_at = kNever;
  TimePoint reached_at;  // When a backend accepted.
  TimePoint hook_answers_at;
  bool denied = false;
  bool kicked = false;

  SessionId session = 0;
  TimePoint opened_at = kNever;
  TimePoint closed_at = kNever;
  std::optional<CloseReason> reason;
  std::optional<CloseReason> verdict;  // What ended it, if `reason` names a side that left before.
  size_t messages = 0;                 // That the gateway has passed on, to the sinks or the hook.
  TimePoint last_message_at;
  TimePoint last_large_message_at;
};

inline bool Left(const Peer* peer) { return peer != nullptr && (peer->finished || peer->reset); }

inline bool StoppedTaking(const Peer& peer) {
  return peer.Since(peer.habits.deaf_at) || peer.socket.vanished;
}

}  // namespace idlegate::sim
