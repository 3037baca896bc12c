#include "tests/sim/deadline_check.h"

#include <algorithm>

namespace idlegate::sim {
namespace {

using std::chrono::seconds;

// So much is read from a client that has hung up, although the sinks are full.
constexpr size_t kReadDespiteSinks = size_t{16} << 10;

bool Behind(const FakeSocket& socket) {
  return !socket.unacknowledged.empty() || !socket.received.empty() || socket.dead;
}

}  // namespace

TimePoint DeadlineCheck::Promptly(TimePoint time) const {
  return After(std::max(time, record_.circumstances.stalls.end()), kSlack);
}

TimePoint DeadlineCheck::SinksHaveRoom() const {
  const Spans& full = record_.circumstances.sinks_full;
  const TimePoint last = record_.last_message_at;
  return record_.MessageWaits() || full.Touch(last - kSlack, last) ? full.end() + kSlack
                                                                   : TimePoint();
}

bool DeadlineCheck::HeldUpByItself() const {
  if (!record_.opened() || Behind(record_.client().socket)) return true;
  if (!record_.config.relayed()) return false;
  const Peer* upstream = record_.upstream();
  return upstream == nullptr || !upstream->ready || !upstream->socket.unacknowledged.empty() ||
         upstream->socket.dead;
}

void DeadlineCheck::Check(Due& due) {
  const Peer* upstream = record_.upstream();
  // A pong waits for the end of the upstream's frame, and may be the upstream's to send.
  const Script& script = record_.script;
  const bool brokered =
      script.forwards || script.passes_pings ||
      (script.dialect.manners().broker && record_.config.heartbeat.upstream_interval == kOff);
  const bool held_up =
      HeldUpByItself() ||
      (upstream != nullptr &&
       (upstream->mid_frame() || (brokered && (Behind(upstream->socket) || upstream->has_output() ||
                                               upstream->Since(upstream->habits.mute_at)))));
  clear_since_ = held_up ? kNever : std::min(clear_since_, due.now);
  const bool all_read = record_.client().socket.input.empty();
  all_read_since_ = all_read ? std::min(all_read_since_, due.now) : kNever;

  CheckSocketsFreed(due);
  if (!record_.opened()) return CheckAbandonedGreeting(due);
  if (record_.reason) return;
  CheckClientHangUp(due);
  CheckTimeouts(due);
  CheckService(due);
  CheckFrozenBackend(due);
}

// Only what the client sends shows that it is alive, whatever the upstream does.
void DeadlineCheck::CheckTimeouts(Due& due) const {
  const ListenerConfig& config = record_.config;
  const Timeouts& timeouts = config.timeouts;
  const Duration unit = record_.script.unit;
  const Peer& client = record_.client();
  const Peer* upstream = record_.upstream();
  TimePoint since = Promptly(record_.opened_at);
  due.By(After(After(since, timeouts.lifetime), timeouts.lifetime / 10),
         "a session outlived its lifetime");
  if (client.finishing || client.socket.dead || (upstream != nullptr && upstream->finishing))
    return;

  // Its clocks stop while its bytes wait unread, and the kernel watches it instead.
  const bool held =
      record_.MessageWaits() && record_.circumstances.sinks_full.Touch(due.now - kSlack, due.now);
  if (held && client.socket.input.empty()) return;
  if (!client.socket.input.empty()) {
    const Duration probed_after =
        client.socket.keepalive != kOff ? client.socket.keepalive : config.client_keepalive;
    if (probed_after != kOff && probed_after <= std::max<Duration>(timeouts.heartbeat, seconds(1)))
      return;
    // An acknowledgement shows it alive, and may end its pause for an instant in which it is not
    // read.
    return due.By(Promptly(std::max({since, client.socket.last_arrival, client.socket.last_read,
                                     client.socket.last_acknowledgement,
                                     record_.circumstances.taken_over_at})) +
                      seconds(1),
                  "nothing watches a client whose clocks have stopped");
  }
  since = std::max(since, Promptly(std::max(client.socket.last_read, record_.last_message_at)));
  const bool froze = record_.circumstances.frozen.Touch(record_.connected_at, due.now);
  if (!record_.visit.calm) {
    if (!client.socket.vanished) return;
    if (upstream != nullptr && (froze || !record_.UpstreamIsSound())) return;
    return due.By(After(since + 6 * unit, timeouts.heartbeat), "a vanished client was kept");
  }
  // A pause in the upstream's frame holds a ping back; queues can hold it for longer.
  const bool pauses = std::ranges::any_of(record_.visit.habits[Side::kUpstream].sends,
                                          [](const auto& send) { return send.pause > Duration(); });
  const bool pinged = config.heartbeat.interval != kOff;
  // An upstream that stops inside a frame holds the ping back for `timeouts.write`.
  const bool cut_off = pauses && upstream != nullptr && (froze || upstream->socket.vanished);
  const Duration held_back = pinged && cut_off                         ? unit + timeouts.write
                             : pinged && (pauses || !config.relayed()) ? unit
                                                                       : Duration();
  due.By(After(since + held_back, timeouts.heartbeat), "a dead client was kept");
  const TimePoint last_data = Promptly(
      std::max({record_.opened_at, client.last_data_at, record_.last_message_at, all_read_since_}));
  due.By(After(last_data + unit / 8, timeouts.client_idle), "an idle client was kept");
}

// What other sessions do may delay only a large message, by one turn for each of them.
void DeadlineCheck::CheckService(Due& due) const {
  if (clear_since_ == kNever) return;
  const Peer& client = record_.client();
  const Peer* upstream = record_.upstream();
  const Spans& at_cap = record_.circumstances.at_cap;
  TimePoint since = std::max(clear_since_, SinksHaveRoom());
  if (record_.Assembling() && at_cap.Touch(client.socket.last_read, due.now)) {
    const auto others = std::ssize(record_.script.visits) - 1;
    const TimePoint from = std::max({since, client.socket.last_read, client.socket.last_arrival});
    since = std::max(since, std::min(at_cap.end(), Promptly(from) + others * (kTurn + seconds(1))));
  }
  if (!client.socket.input.empty()) {
    due.By(Promptly(std::max({since, client.socket.last_arrival, client.socket.last_read})),
           "a client's bytes were left unread");
  }
  if (upstream != nullptr && !upstream->socket.input.empty()) {
    due.By(Promptly(std::max(since, upstream->socket.last_arrival)),
           "an upstream's bytes were left unread");
  }
  if (client.pings_out.empty() || client.finishing) return;
  if (upstream != nullptr && upstream->finishing) return;
  due.By(Promptly(std::max(since, client.pings_out.front())), "a ping was not answered");
}

// The gateway answers a WebSocket client's pings, and must not hide a backend that would not.
void DeadlineCheck::CheckFrozenBackend(Due& due) const {
  const Circumstances& circumstances = record_.circumstances;
  const Peer& client = record_.client();
  const Peer* upstream = record_.upstream();
  if (!record_.script.probes || upstream == nullptr || !circumstances.frozen.Hold(due.now) ||
      circumstances.freeze_shown_at < circumstances.frozen.start()) {
    return;
  }
  if (!record_.visit.calm || client.habits.beat_every == kOff || !record_.ClientIsLive() ||
      client.finishing || upstream->finishing) {
    return;
  }
  const TimePoint since = Promptly(std::max(circumstances.freeze_shown_at, record_.opened_at));
  const Duration until_asked = client.habits.beat_every + record_.script.unit / 8;
  const TimePoint deadline = since + until_asked + record_.config.timeouts.upstream + seconds(5);
  if (deadline < circumstances.frozen.end()) due.By(deadline, "a frozen backend was hidden");
}

void DeadlineCheck::CheckClientHangUp(Due& due) const {
  const Circumstances& circumstances = record_.circumstances;
  const Peer& client = record_.client();
  // A relayed client's FIN closes one direction only.
  const TimePoint at = record_.config.relayed() ? client.socket.died_at : client.socket.hung_up_at;
  if (at == kNever) return;
  TimePoint since = std::max(at, record_.opened_at);
  // Likewise while it takes its own echo.
  if (!record_.script.publishes && !client.socket.dead) {
    if (!client.socket.unacknowledged.empty()) return;
    since = std::max(since, client.socket.last_acknowledgement);
  }
  if (client.socket.unread_at_hang_up > kReadDespiteSinks) since = std::max(since, SinksHaveRoom());
  due.By(Promptly(since), circumstances.sinks_full.Hold(due.now)
                              ? "a client that hung up was kept, behind full sinks"
                          : circumstances.at_cap.Hold(due.now)
                              ? "a client that hung up was kept, at max_buffered"
                              : "a client that hung up was kept");
}

// It sent nothing but its greeting, and nobody has heard of that yet but the hook.
void DeadlineCheck::CheckAbandonedGreeting(Due& due) const {
  const FakeSocket& socket = record_.client().socket;
  if (!record_.visit.dialect.greets() || socket.hung_up_at == kNever) return;
  const Peer* upstream = record_.upstream();
  if (upstream != nullptr) {
    return Expect(!upstream->ready || record_.reached_at <= Promptly(socket.hung_up_at),
                  "the greeting of a client that had hung up was sent");
  }
  if (!socket.closed) due.By(Promptly(socket.hung_up_at), "a client that gave up waiting was kept");
}

void DeadlineCheck::CheckSocketsFreed(Due& due) const {
  const Timeouts& timeouts = record_.config.timeouts;
  bool open = false;
  bool hung_up = false;
  TimePoint moved =
      std::max({record_.hook_answers_at, SinksHaveRoom(), record_.circumstances.taken_over_at});
  for (const auto& peer : record_.peers) {
    if (!peer) continue;
    const FakeSocket& socket = peer->socket;
    open = open || !socket.closed;
    hung_up = hung_up || socket.hung_up_at != kNever;
    if (socket.hung_up_at != kNever) moved = std::max(moved, socket.hung_up_at);
    moved = std::max({moved, peer->last_data_byte_at, socket.last_acknowledgement});
  }
  if (!open) return;
  // A host that the kernel gives up on counts as one that reset.
  const bool lost = record_.reason == CloseReason::kClientUnreachable ||
                    (record_.reason == CloseReason::kUpstreamUnreachable && record_.Served());
  if (record_.reason && !record_.EndedByPeers() && (!lost || record_.verdict)) {
    due.By(Promptly(record_.closed_at) + timeouts.linger, "a socket outlived timeouts.linger");
  }
  if (!hung_up) return;
  // The session may have to begin, the other side may stay silent, and then take nothing.
  Duration bound = timeouts.write * 11 / 8 + timeouts.linger;
  if (record_.config.relayed()) bound += timeouts.half_close;
  if (!record_.opened()) {
    bound += kClaimWait + timeouts.handshake;
    if (record_.config.relayed()) bound += 2 * timeouts.connect;
  }
  if (record_.opened()) moved = std::max(moved, record_.opened_at);
  due.By(Promptly(moved) + bound, "a socket was kept long after a peer hung up");
}

}  // namespace idlegate::sim
