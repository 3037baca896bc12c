// The states of a session and of each direction of its two sides, with the transitions between
// them. docs/architecture.md has the diagram.
#pragma once

#include <cstdint>
#include <string_view>

#include "server/protocol/protocol.h"

namespace idlegate {

enum class Phase : uint8_t {
  kAccepted,     // The client has sent nothing, or only a whole PROXY header.
  kTransport,    // It is in the middle of its PROXY header or its TLS handshake.
  kGreeting,     // Waits for the client's upgrade request, CONNECT or first frame.
  kAuthorizing,  // Waits for the auth hook.
  kClaiming,     // Waits to hear that no other session has its identity.
  kAnswer,       // Waits for the upstream's 101 or CONNACK.
  kRefusing,  // Passes the upstream's refusal, or its response to a plain request, to the client.
  kRunning,
  kClosing,  // The end has been reported, and the remaining output is being delivered.
};

enum class Link : uint8_t { kNone, kDialling, kConnected, kReleased };

// Of the stream that comes from a side.
enum class Receiving : uint8_t {
  kOpen,
  kPaused,        // Left unread, for back-pressure.
  kAwaitingRoom,  // Likewise, until the event log has room for its next message.
  kEnded,
};

// Of the stream that goes to a side.
enum class Sending : uint8_t {
  kOpen,
  kSealed,    // Nothing more is written.
  kFinished,  // A FIN follows the last byte.
  kBroken,    // The side was reset or is unreachable.
};

enum class FirstToFinish : uint8_t { kNeither, kClient, kUpstream };

struct Endpoint {
  [[nodiscard]] bool connected() const { return link == Link::kConnected; }
  [[nodiscard]] bool attached() const { return link == Link::kDialling || connected(); }
  [[nodiscard]] bool awaits_room() const { return receiving == Receiving::kAwaitingRoom; }
  [[nodiscard]] bool paused() const { return receiving == Receiving::kPaused || awaits_room(); }
  [[nodiscard]] bool ended() const { return receiving == Receiving::kEnded; }
  [[nodiscard]] bool broken() const { return sending == Sending::kBroken; }
  // Output for a side that is still being dialled waits for it.
  [[nodiscard]] bool writable() const {
    return attached() && sending == Sending::kOpen && !withheld;
  }
  // The gateway may add frames of its own, such as pings.
  [[nodiscard]] bool takes_gateway_frames() const { return writable() && !end_announced; }

  Link link : 2 = Link::kNone;
  Receiving receiving : 2 = Receiving::kOpen;
  Sending sending : 2 = Sending::kOpen;
  // It was sent a frame that says the session is over: a Close, a DISCONNECT, a refusal, `goodbye`.
  bool end_announced : 1 = false;
  // Of an upstream that is being replaced: the client's frames are held for the next.
  bool withheld : 1 = false;
};

class Lifecycle {
 public:
  struct State {
    Phase phase : 4 = Phase::kAccepted;
    FirstToFinish first_to_finish : 2 = FirstToFinish::kNeither;
    PerSide<Endpoint> sides{{{{.link = Link::kConnected}, {}}}};
  };

  explicit Lifecycle(const State& state) : state_(state) {}
  [[nodiscard]] const State& state() const { return state_; }

  [[nodiscard]] Phase phase() const { return state_.phase; }
  [[nodiscard]] bool running() const { return phase() == Phase::kRunning; }
  [[nodiscard]] bool closing() const { return phase() == Phase::kClosing; }
  // It is the client that the session waits for, and not the gateway, a hook or the upstream.
  [[nodiscard]] bool clients_turn() const { return phase() <= Phase::kGreeting || running(); }
  [[nodiscard]] const Endpoint& operator[](Side side) const { return state_.sides[side]; }
  [[nodiscard]] const Endpoint& client() const { return (*this)[Side::kClient]; }
  [[nodiscard]] const Endpoint& upstream() const { return (*this)[Side::kUpstream]; }
  // One side has ended its stream, or has said in a frame that it will.
  [[nodiscard]] bool half_closed() const {
    return state_.first_to_finish != FirstToFinish::kNeither;
  }
  [[nodiscard]] bool client_finished_first() const {
    return state_.first_to_finish == FirstToFinish::kClient;
  }
  // The session is over, and can be freed.
  [[nodiscard]] bool released() const {
    return closing() && !client().attached() && !upstream().attached();
  }

  void Enter(Phase next);
  void HalfClose(Side first);

  // The upstream is the only side that can be attached after the start, and so be replaced.
  void Dial();
  void Connected();
  void Release(Side side);
  // As if the upstream had never been dialled.
  void Detach();
  void Withhold(bool withheld) { state_.sides[Side::kUpstream].withheld = withheld; }

  void Pause(Side from);
  void Resume(Side from);
  void AwaitRoom();
  // The client stays paused until Resume().
  void StopAwaitingRoom();
  void End(Side from) { state_.sides[from].receiving = Receiving::kEnded; }

  void AnnounceEnd(Side to) { state_.sides[to].end_announced = true; }
  void Seal(Side to);
  // Returns whether a FIN is now to be sent, which is once for a sealed stream.
  [[nodiscard]] bool Finish(Side to);
  void Break(Side to) { state_.sides[to].sending = Sending::kBroken; }

  // Empty, or the rule that these states break.
  [[nodiscard]] std::string_view BrokenInvariant() const;

 private:
  State state_;
};

}  // namespace idlegate
