#include "tests/sim/witness.h"

#include <algorithm>

namespace idlegate::sim {
namespace {

using enum CloseReason;
using StreamEnd = FakeSocket::End;

// The timer's millisecond and the gathering's, for a ping and for a verdict.
constexpr Duration kSlack = std::chrono::milliseconds(5);

bool Left(const Peer* peer) { return peer != nullptr && (peer->finished || peer->reset); }

bool WasReset(const Peer* peer) { return peer != nullptr && peer->socket.dead; }

bool StoppedTaking(const Peer& peer) {
  return peer.Since(peer.habits.deaf_at) || peer.socket.vanished;
}

}  // namespace

Witness::Witness(const Script& script, const Script::Visit& its_visit, const ListenerConfig& config,
                 const Circumstances& circumstances, TimePoint now)
    : visit(its_visit),
      script_(script),
      config_(config),
      circumstances_(circumstances),
      connected_at_(now) {}

bool Witness::ClientIsLive() const {
  const Peer& peer = client();
  if (peer.Since(peer.habits.mute_at) || peer.socket.vanished) return false;
  const bool answers = config_.heartbeat.interval != kOff && !StoppedTaking(peer);
  return answers || peer.habits.beat_every != kOff;
}

bool Witness::UpstreamIsSound() const {
  const Habits& habits = visit.habits[Side::kUpstream];
  const bool pauses = std::ranges::any_of(
      habits.sends, [&](const Habits::Send& send) { return send.pause > script_.unit / 8; });
  return upstream() != nullptr && !pauses && !StoppedTaking(*upstream()) &&
         !upstream()->Since(habits.mute_at);
}

bool Witness::EndedByPeers() const { return reason >= kClientClosed && reason <= kUpstreamReset; }

void Witness::OnEvent(const SessionEvent& event) {
  using Type = SessionEvent::Type;
  Expect(!reason, "an event came after the close");
  Expect((event.type == Type::kOpen) == (session == 0), "there must be one open, and first");
  if (event.type == Type::kOpen) {
    Expect(!denied, "a denied client was opened");
    session = event.session;
    opened_at_ = event.time;
  } else if (event.type == Type::kMessage) {
    const auto& bodies = client().begun_bodies;
    Expect(messages_ < bodies.size() && bodies[messages_] == event.payload, "a wrong message");
    ++messages_;
  } else if (event.type == Type::kClose) {
    JudgeVerdict(event.reason, event.time);
    reason = event.reason;
    closed_at_ = event.time;
  }
}

void Witness::JudgeVerdict(CloseReason verdict, TimePoint at) const {
  const Timeouts& timeouts = config_.timeouts;
  const Peer& peer = client();
  // What an upstream sends to a client that takes nothing need not be read.
  const TimePoint last_data = upstream() != nullptr && !StoppedTaking(peer)
                                  ? std::max(peer.last_data_at, upstream()->last_data_at)
                                  : peer.last_data_at;
  switch (verdict) {
    case kHeartbeatTimeout:
      Expect(at >= After(peer.last_frame_at, timeouts.heartbeat), "an early heartbeat_timeout");
      return Expect(!ClientIsLive() || Left(&peer), "a live client was reaped");
    case kIdleTimeout:
      return Expect(at >= After(peer.last_data_at, timeouts.client_idle) ||
                        at >= After(last_data, timeouts.idle),
                    "an early idle_timeout");
    case kLifetime:
      return Expect(at >= After(connected_at_, timeouts.lifetime), "an early lifetime");
    case kWriteTimeout:
      Expect(StoppedTaking(peer), "write_timeout for a client that reads");
      return Expect(at >= connected_at_ + timeouts.write, "an early write_timeout");
    case kUpstreamStalled:
      return Expect(!UpstreamIsSound() || Left(upstream()), "upstream_stalled for a sound one");
    case kClientClosed:
      return Expect(peer.finishing, "client_closed, but it did not");
    case kUpstreamClosed:
      return Expect(upstream() != nullptr && upstream()->finishing,
                    "upstream_closed, but it did not");
    case kClientReset:
      return Expect(WasReset(&peer), "client_reset, but it did not");
    case kUpstreamReset:
      return Expect(WasReset(upstream()), "upstream_reset, but it did not");
    case kKicked:
      return Expect(kicked, "kicked by nobody");
    case kShutdown:
      return Expect(circumstances_.draining, "shutdown without a drain");
    default:
      throw Violation("a close for " + std::string(Name(verdict)));
  }
}

// Only what the client sends shows that it is alive, whatever the upstream does.
void Witness::CheckNotOverdue(TimePoint now) const {
  const Timeouts& timeouts = config_.timeouts;
  const Peer& peer = client();
  const TimePoint since = std::max(opened_at_, circumstances_.undisturbed_since);
  Expect(now <= After(After(since, timeouts.lifetime), timeouts.lifetime / 10 + kSlack),
         "a session outlived its lifetime");
  if (peer.finishing || (upstream() != nullptr && upstream()->finishing)) return;
  // A pause in the upstream's frame holds a ping back; queues can hold it for longer.
  const bool pauses = std::ranges::any_of(visit.habits[Side::kUpstream].sends,
                                          [](const auto& send) { return send.pause > Duration(); });
  const bool pinged = config_.heartbeat.interval != kOff;
  if (!visit.calm) {
    if (!peer.socket.vanished || (upstream() != nullptr && !UpstreamIsSound())) return;
    return Expect(
        now <= After(std::max(since, peer.last_byte_at) + 6 * script_.unit, timeouts.heartbeat),
        "a vanished client was kept");
  }
  // An upstream that vanishes inside a frame holds the ping back for `timeouts.write`.
  const bool cut_off = pauses && upstream() != nullptr && upstream()->socket.vanished;
  const Duration held_back = pinged && cut_off ? script_.unit + timeouts.write
                             : pinged && (pauses || !config_.relayed()) ? script_.unit
                                                                        : Duration();
  Expect(now <= After(std::max(since, peer.last_byte_at) + held_back + kSlack, timeouts.heartbeat),
         "a dead client was kept");
  const TimePoint last_data = std::max(since, peer.last_data_at) + script_.unit / 8 + kSlack;
  Expect(now <= After(last_data, timeouts.client_idle), "an idle client was kept");
}

void Witness::CheckStream(Side to) {
  const Peer* peer = peers[to].get();
  if (peer == nullptr) return;
  Expect(!peer->got_foreign_heartbeat, "a heartbeat crossed the gateway");
  const Peer* source = config_.relayed() ? peers[Other(to)].get() : peer;
  if (peer->got.size() == compared_[to]) return;
  Expect(source != nullptr && config_.messages != Messages::kEvent, "data came from nowhere");
  const std::string_view sent = config_.relayed() ? source->begun : source->begun_echo;
  const std::string_view fresh = std::string_view(peer->got).substr(compared_[to]);
  Expect(sent.substr(compared_[to]).starts_with(fresh), "the data is not what was sent");
  compared_[to] = peer->got.size();
}

void Witness::Check(TimePoint now, bool gateway_running) {
  for (const Side side : kSides) CheckStream(side);
  Expect(!denied || upstream() == nullptr, "a denied client reached the upstream");
  if (!gateway_running || session == 0) return;
  if (!reason) return CheckNotOverdue(now);
  const TimePoint since = std::max(closed_at_, circumstances_.undisturbed_since);
  if (EndedByPeers() || now <= since + config_.timeouts.linger + kSlack) return;
  for (const auto& peer : peers) {
    Expect(!peer || peer->socket.closed, "a socket outlived timeouts.linger");
  }
}

void Witness::CheckEnding(Side to) const {
  const Peer* peer = peers[to].get();
  const Peer* source = config_.relayed() ? peers[Other(to)].get() : peer;
  if (peer == nullptr || !peer->ready || !peer->habits.takes_everything()) return;
  Expect(peer->end != StreamEnd::kOpen, "a peer was never told of the end");
  Expect(peer->end != StreamEnd::kFin || peer->got_part.empty(), "a cut frame ended cleanly");
  if (source == nullptr || !reason || config_.messages == Messages::kEvent) return;

  if (!EndedByPeers()) return;
  if (source->reset && !source->finishing && !peer->finishing) {
    Expect(peer->end == StreamEnd::kReset, "a reset came through as a clean end");
  }
  // All that the source sent is owed, unless `timeouts.half_close` ended the session before it did.
  const bool whole = source->finished_at <= closed_at_;
  const bool cut = *reason == (source == &client() ? kClientReset : kUpstreamReset);
  if (!whole && !cut) return;
  const std::string& sent = config_.relayed() ? source->sent : source->begun_echo;
  Expect(peer->got.size() >= sent.size(), "bytes were lost");
  Expect(!whole || source->socket.dead || peer->end == StreamEnd::kFin, "a whole stream was reset");
}

void Witness::CheckAtEnd() const {
  Expect(session == 0 || reason.has_value(), "a session has no close");
  for (const Side side : kSides) CheckEnding(side);
  if (config_.messages == Messages::kEvent && reason == kClientClosed) {
    Expect(messages_ == client().begun_bodies.size(), "a message was lost");
  }
  if (session != 0 || denied || circumstances_.disturbed_for > Duration()) return;
  // Only a client that leaves at once, or whose upstream fails it, may go without a session.
  const Habits& backend = visit.habits[Side::kUpstream];
  Expect(Left(&client()) || !backend.takes_everything(), "a client was never opened");
}

}  // namespace idlegate::sim
