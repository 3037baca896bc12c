// All that is known of one client and its upstream, as plain data.
#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <string>

#include "server/net/address.h"
#include "server/net/shared_queue.h"
#include "server/protocol/protocol.h"
#include "server/session/identity.h"
#include "server/session/policy.h"
#include "server/session/stamp.h"

namespace idlegate {

// Rises from 1 within a boot. Users see it in hex, behind the boot.
using SessionId = uint64_t;

enum class Phase : uint8_t {
  kTransport,    // The PROXY header and TLS, which the worker sees to.
  kGreeting,     // Waits for the client's upgrade request, CONNECT or first frame.
  kAuthorizing,  // Waits for the auth hook.
  kAnswer,       // Waits for the upstream's 101 or CONNACK.
  kRefusing,     // Passes the upstream's refusal on.
  kClaiming,     // Waits to hear that its identity is free.
  kRunning,
  kClosing,  // Its end is reported; what is left is flushed.
};

// One side's connection.
struct Link {
  // Of the stream that is written to this side.
  Boundary boundary : 2 = Boundary::kMessage;
  bool attached : 1 = false;   // It has a socket, or one is being dialled.
  bool connected : 1 = false;  // The socket stands.
  bool finished : 1 = false;   // Its stream has ended.
  bool sealed : 1 = false;     // Nothing more is written to it.
  bool fin_sent : 1 = false;
  bool gone : 1 = false;         // It can take no more bytes.
  bool told_last : 1 = false;    // It was sent a frame that announces the end.
  bool paused : 1 = false;       // Not read, for back-pressure.
  bool unconfirmed : 1 = false;  // It may not have acknowledged all that it was sent.
  bool ping_owed : 1 = false;    // A ping waits for the end of a frame.
  uint8_t unanswered_pings : 4 = 0;
};

// Whether a side is taking the output that waits for it.
struct OutputWatch {
  bool active = false;
  bool window_closed = false;
  uint32_t window = 0;
  uint64_t acknowledged = 0;
  uint64_t waiting = 0;
  TimePoint progress_at;
};

// A ping that has not been asked yet, as it waits behind earlier output.
struct PingWait {
  bool in_frame = false;   // It is not written yet. `mark` is what was acknowledged last.
  bool delivered = false;  // The client's host has it.
  uint64_t mark = 0;       // Acknowledged bytes at which it is delivered.
  TimePoint limit = kNever;
};

// What few sessions need at any one time. It is freed as soon as it is empty.
struct SessionExtra {
  struct Side {
    std::string held;      // Read from this side, and not yet enough to judge.
    std::string at_frame;  // The gateway's own frames, waiting for a boundary towards it.
    std::string at_message;
    OutputWatch watch;
    bool cut = false;         // While closing: it ends with a reset.
    TimePoint release_after;  // While closing: its time to read and hang up first.
  };

  [[nodiscard]] size_t bytes() const {
    size_t total = message.size() + shared_at_message.own_memory();
    for (const Side& side : sides) {
      total += side.held.size() + side.at_frame.size() + side.at_message.size();
    }
    return total;
  }

  PerSide<Side> sides;
  // For the client, after its `at_message`, to which a takeover appends it.
  SharedQueue shared_at_message;
  std::string message;               // Being assembled.
  std::shared_ptr<Opening> opening;  // Until the client is admitted.
  std::shared_ptr<TimeoutOverrides> overrides;
  std::optional<PingWait> ping_wait;
  // A client that has closed its window holds unread bytes that the gateway cannot see.
  TimePoint slow_since = kNever;
  TimePoint slow_until;
  TimePoint upstream_asked = kNever;  // Since when it has had a ping to answer.
  // Since when bytes of the paused client have waited unread, so that its clocks stand still.
  TimePoint paused_at = kNever;
  TimePoint close_at = kNever;  // An ordered close; while closing, the end of the linger.
  CloseReason close_reason = CloseReason::kKicked;
  Fault fault = Fault::kNone;

  // A takeover does not carry these: the new process derives them again, or does without.
  TimePoint named_at = kNever;           // Until the session opens.
  TimePoint lifetime_from = kNever;      // When `overrides` was given its lifetime.
  std::optional<CloseReason> departure;  // What presence was told when the client hung up.
};

// The part of a session that owns nothing. It is packed, since it is most of an idle one's cost.
struct SessionState {
  static constexpr SessionId kMaxId = (SessionId{1} << 45) - 1;

  SessionId id : 45 = 0;
  Phase phase : 3 = Phase::kTransport;
  uint64_t partial_bytes : 10 = 0;  // Of an unfinished frame, since it last counted as heard.
  bool spoke : 1 = false;
  bool opened : 1 = false;  // `open` was reported.
  bool dialled : 1 = false;
  bool client_finished_first : 1 = false;
  bool awaits_room : 1 = false;    // Its next message is held, until it may be published.
  bool owes_farewell : 1 = false;  // The farewell waits for the end of a frame.

  uint64_t bytes_in = 0;
  uint64_t bytes_out = 0;
  ProtocolState framing{};
  RoughDuration round_trip;  // Zero: none yet.
  PerSide<Link> links{};
  Address address;

  Stamp accepted;
  Stamp heard;  // Before kRunning, the start of the phase's own clock.
  Stamp data;
  Stamp client_data;  // Unset during kAnswer until there is any. While closing, any byte counts.
  Stamp last_ping;
  Stamp asked;  // Since when the client has had a ping to answer.
  Stamp upstream_sent;
  Stamp output_check;
};

struct Session : SessionState {
  SessionExtra& Extra() {
    if (!extra) extra = std::make_unique<SessionExtra>();
    return *extra;
  }
  [[nodiscard]] Link& client() { return links[Side::kClient]; }
  [[nodiscard]] const Link& client() const { return links[Side::kClient]; }
  [[nodiscard]] Link& upstream() { return links[Side::kUpstream]; }
  [[nodiscard]] const Link& upstream() const { return links[Side::kUpstream]; }
  // One side has ended its stream, or has said that it will.
  [[nodiscard]] bool half_closed() const {
    return client().finished || upstream().finished || client().told_last || upstream().told_last;
  }
  [[nodiscard]] TimePoint upstream_asked() const { return extra ? extra->upstream_asked : kNever; }
  [[nodiscard]] TimePoint unheard_since() const { return extra ? extra->paused_at : kNever; }
  // Bytes of the client's that can go nowhere until more come.
  [[nodiscard]] size_t unfinished_bytes() const {
    return extra ? extra->message.size() + extra->sides[Side::kClient].held.size() : 0;
  }
  // Whether this side's bytes still have a use. While closing, that is the frame that a farewell
  // waits for, or what a client sent before it went.
  [[nodiscard]] bool Relays(Side from) const {
    if (phase != Phase::kClosing) return true;
    if (from == Side::kUpstream) return owes_farewell;
    return upstream().attached && !upstream().sealed && !upstream().gone;
  }
  [[nodiscard]] bool live() const { return opened && phase == Phase::kRunning; }
  [[nodiscard]] bool released() const {
    return phase == Phase::kClosing && !client().attached && !upstream().attached;
  }

  Policy* policy = nullptr;
  std::unique_ptr<SessionExtra> extra;
  Identity identity;
};

}  // namespace idlegate
