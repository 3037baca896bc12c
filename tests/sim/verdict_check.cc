#include "tests/sim/verdict_check.h"

#include <algorithm>

namespace idlegate::sim {
namespace {

using enum CloseReason;

bool WasReset(const Peer* peer) { return peer != nullptr && peer->socket.dead; }

// The latest time at which the gateway may have learnt of what happened at `time`.
TimePoint SeenBy(const Record& record, TimePoint time) {
  const Spans& stalls = record.circumstances.stalls;
  return time == kNever ? kNever : stalls.Past(stalls.Past(time) + kSlack) + kSlack;
}

void CheckIdle(const Record& record, TimePoint at) {
  const Timeouts& timeouts = record.config.timeouts;
  const Peer& client = record.client();
  // What an upstream sends to a client that takes nothing need not be read.
  const TimePoint last_data = record.upstream() != nullptr && !StoppedTaking(client)
                                  ? std::max(client.last_data_at, record.upstream()->last_data_at)
                                  : client.last_data_at;
  Expect(at >= After(client.last_data_at, timeouts.client_idle) ||
             at >= After(last_data, timeouts.idle),
         "an early idle_timeout");
}

void CheckStalled(const Record& record, TimePoint at) {
  const Timeouts& timeouts = record.config.timeouts;
  // A slow backend was behind before it froze, and has yet to catch up afterwards.
  const Duration lag = record.script.unit / 8;
  const bool frozen = record.circumstances.frozen.Touch(
      at - lag, at, std::min(timeouts.write, timeouts.upstream) - lag);
  Expect(frozen || !record.UpstreamIsSound() || Left(record.upstream()),
         "upstream_stalled for a sound one");
}

// The last attempt was refused or took its whole time, or the kernel gave up on the host.
bool UpstreamFailed(const Record& record, TimePoint at) {
  if (record.dialled == nullptr) return false;
  if (record.dialled->dead) return true;
  const bool connected = record.upstream() != nullptr && !record.script.upstream_tls;
  return !connected && at >= record.dialled_at + record.config.timeouts.connect;
}

void CheckLeftFirst(const Record& record, Side side) {
  const Peer& peer = *record.peers[side];
  const Peer* other = record.peers[Other(side)].get();
  if (other == nullptr) return;
  // Nothing of a backend's is looked at until the session runs.
  const TimePoint other_left = std::max(other->socket.hung_up_at, record.opened_at);
  Expect(std::min(peer.leaving_at, peer.socket.hung_up_at) <= SeenBy(record, other_left),
         "the reason names the side that finished last");
}

// When the gateway got the name: on MQTT it is the broker's CONNACK that vouches for it.
TimePoint NamedAt(const Record& record) {
  const bool mqtt = record.script.dialect.manners().broker;
  return (mqtt ? *record.upstream() : record.client()).greeted_at;
}

void CheckReplaced(const Record& record) {
  Expect(record.config.identity.duplicates == Duplicates::kReplace, "replaced without the rule");
  bool served = false;
  for (const Record* other : record.namesakes) {
    if (!other->opened() || !other->Served()) continue;
    served = true;
    if (NamedAt(record) <= SeenBy(record, NamedAt(*other))) return;
  }
  throw Violation(served ? "replaced by no later client that reached an upstream"
                         : "replaced by a client that reached no upstream");
}

bool TakesNothing(const FakeSocket* socket, TimePoint at) {
  return socket != nullptr && (socket->connecting || socket->backlog_at_end) &&
         at >= socket->last_acknowledgement + kStuck;
}

void CheckOverloaded(const Record& record, TimePoint at) {
  Expect(record.circumstances.at_cap.Touch(at - kSlack, at), "overloaded below max_buffered");
  const FakeSocket& client = record.client().socket;
  // The last step of a slow upload may be under the KiB that counts as progress.
  const Duration tick = record.client().habits.upload_tick;
  const TimePoint sent_at = record.client().last_data_byte_at - (tick != kOff ? tick : Duration());
  // With bytes unread it waits for the gateway, unless it has had its turn.
  const bool sends_nothing = (record.Assembling() || record.client().InsideRecord()) &&
                             client.input.empty() && at >= sent_at + kStuck;
  const bool had_turn =
      record.Assembling() && record.circumstances.at_cap.Touch(at - kSlack, at, kTurn - kSlack);
  const bool output_stuck = TakesNothing(&client, at) || TakesNothing(record.dialled, at);
  Expect(sends_nothing || had_turn || output_stuck,
         "overloaded, though it made progress or only waited");
}

// Another client had the identity, or kept a claim to it for as long as this one could wait.
bool IdentityWasTaken(const Record& record, TimePoint until) {
  if (record.config.identity.duplicates != Duplicates::kRefuse) return false;
  const TimePoint from = std::max(record.client().greeted_at, record.hook_answers_at);
  return std::ranges::any_of(record.namesakes, [&](const Record* other) {
    const FakeSocket& socket = other->client().socket;
    if (!other->opened() || other->opened_at > until || !other->Served()) {
      return until >= After(from, kClaimWait) && socket.ended_at >= until - kSlack;
    }
    const TimePoint gone =
        std::min(std::max(socket.hung_up_at, other->opened_at), other->closed_at);
    return SeenBy(record, gone) >= from;
  });
}

}  // namespace

void CheckVerdict(const Record& record, CloseReason verdict, TimePoint at) {
  const Timeouts& timeouts = record.config.timeouts;
  const Peer& client = record.client();
  const Peer* upstream = record.upstream();
  switch (verdict) {
    case kHeartbeatTimeout:
      Expect(at >= After(client.last_frame_at, timeouts.heartbeat), "an early heartbeat_timeout");
      return Expect(!record.ClientIsLive() || Left(&client), "a live client was reaped");
    case kIdleTimeout:
      return CheckIdle(record, at);
    case kLifetime:
      return Expect(at >= After(record.connected_at, timeouts.lifetime), "an early lifetime");
    case kWriteTimeout:
      Expect(StoppedTaking(client), "write_timeout for a client that reads");
      return Expect(at >= record.connected_at + timeouts.write, "an early write_timeout");
    case kUpstreamStalled:
      return CheckStalled(record, at);
    case kUpstreamUnreachable:
      return Expect(UpstreamFailed(record, at), "upstream_unreachable, but it was reached");
    case kClientUnreachable:
      return Expect(client.socket.vanished && client.socket.dead, "client_unreachable, but it was");
    case kClientClosed:
      Expect(client.finishing, "client_closed, but it did not");
      return CheckLeftFirst(record, Side::kClient);
    case kUpstreamClosed:
      Expect(upstream != nullptr && upstream->finishing, "upstream_closed, but it did not");
      return CheckLeftFirst(record, Side::kUpstream);
    case kClientReset:
      Expect(WasReset(&client), "client_reset, but it did not");
      return CheckLeftFirst(record, Side::kClient);
    case kUpstreamReset:
      Expect(WasReset(upstream), "upstream_reset, but it did not");
      return CheckLeftFirst(record, Side::kUpstream);
    case kReplaced:
      return CheckReplaced(record);
    case kOverloaded:
      return CheckOverloaded(record, at);
    case kKicked:
      return Expect(record.kicked, "kicked by nobody");
    case kShutdown:
      return Expect(at >= record.circumstances.drained_at, "shutdown without a drain");
    default:
      throw Violation("a close for " + std::string(Name(verdict)));
  }
}

void CheckTurnedAway(const Record& record) {
  const Circumstances& circumstances = record.circumstances;
  const FakeSocket& socket = record.client().socket;
  const TimePoint at = socket.ended_at;
  const bool left = record.client().leaving_at <= at;
  const bool upstream_failed =
      UpstreamFailed(record, at) || !record.visit.habits[Side::kUpstream].takes_everything() ||
      (record.upstream() != nullptr && record.upstream()->leaving_at <= at) ||
      circumstances.frozen.Touch(record.dialled_at, at);
  Expect(record.denied || left || upstream_failed || IdentityWasTaken(record, at) ||
             circumstances.stalls.Touch(record.connected_at, at) || at >= circumstances.drained_at,
         "a client was never opened");
}

}  // namespace idlegate::sim
