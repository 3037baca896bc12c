// The WebSocket frames around a stream protocol, in half of a protocol's state.
#pragma once

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "server/protocol/http/head_search.h"
#include "server/protocol/protocol.h"
#include "server/protocol/state_members.h"

namespace idlegate::websocket {

// A takeover carries these numbers, so they are fixed.
enum class TunnelStage : uint8_t {
  kRequest,
  kUpgraded,  // The client has had its 101, and the upstream has not sent one yet.
  kOpen,
  kBare,  // The client does not use WebSocket.
};

struct Envelope {
  static constexpr uint32_t kMaxPayload = (1U << 28) - 1;

  struct Sender {
    uint32_t remaining : 28;  // Bytes to come of a frame's payload.
    uint32_t fragmented : 1;
    uint32_t sent_close : 1;
    uint32_t stage : 2;  // Only the client's is used.
  };

  struct Part {
    Piece piece;
    std::span<char> payload;  // Of kData, still masked.
    uint32_t mask = 0;
  };

  // Tells whether a whole message of one or two bytes is a heartbeat.
  using Beat = Piece::Kind (*)(Side from, std::string_view message);

  [[nodiscard]] TunnelStage stage() const {
    return static_cast<TunnelStage>(senders[Side::kClient].stage);
  }
  void Enter(TunnelStage next) { senders[Side::kClient].stage = static_cast<uint32_t>(next) & 3; }
  [[nodiscard]] bool closing() const {
    return senders[Side::kClient].sent_close || senders[Side::kUpstream].sent_close;
  }

  // The caller advances `mask`. `beat` is null where no heartbeat can start.
  Part Next(Side from, std::span<char> input, Beat beat);
  // Uses the tags below 20.
  void ListMembers(StateMembers& member);

  PerSide<Sender> senders;
  union {
    // Before kOpen. While the client's first frames are awaited, `start` is the size of its request
    // and `searched` is how many of its messages have been looked at.
    HeadProgress head;
    uint32_t mask;  // The client's, rotated to start at its next byte of payload.
  };
};

// What the first frames of a side carry.
struct Contents {
  struct MessageEnd {
    size_t carried;  // An offset in `bytes`.
    size_t wire;
  };

  // The first message that reaches as far as `size`, or null.
  [[nodiscard]] const MessageEnd* EndOf(size_t size) const;

  std::string bytes;
  std::vector<MessageEnd> ends;
  bool closed = false;  // A Close follows.
  std::string_view fault;
};

// Of the client it takes only whole messages, and none unless there are more than `seen`, which it
// updates. Of the upstream it takes whatever has come.
Contents Unwrap(Side from, std::string_view frames, uint16_t* seen = nullptr);

}  // namespace idlegate::websocket
