// What the WebSocket protocol remembers of one session.
#pragma once

#include <cstdint>

#include "server/protocol/http/http_body.h"
#include "server/protocol/state_members.h"
#include "server/protocol/utf8.h"

namespace idlegate::websocket {

enum class Stage : uint8_t {
  kOpening,
  kOpen,
  kRefusing,  // The upstream has refused the upgrade, and the body of its response is relayed.
};

// The search for the end of an HTTP head: first the request's, and then the response's.
struct HeadProgress {
  uint16_t start;     // Interim (1xx) responses come before this offset.
  uint16_t searched;  // So many bytes from there do not hold the end.
};

struct Sender {
  bool fragmented : 1;  // Its latest data frame is not the last of its message.
  bool sent_close : 1;
};

struct State {
  void ListMembers(StateMembers& member) {
    auto& client = senders[Side::kClient];
    auto& upstream = senders[Side::kUpstream];
    remaining = member({1, 2}, remaining);
    client.fragmented = member(3, client.fragmented);
    upstream.fragmented = member(4, upstream.fragmented);
    client.sent_close = member(5, client.sent_close);
    upstream.sent_close = member(6, upstream.sent_close);
    stage = member(7, stage, Stage::kRefusing);
    has_extension = member(8, has_extension);
    upstream_sent_pong = member(9, upstream_sent_pong);
    if (stage == Stage::kOpening) {
      head.start = member(10, head.start, HttpHead::kMaxSize);
      head.searched = member(11, head.searched, HttpHead::kMaxSize);
    } else {
      mask = member(13, mask);
    }
    refusal_phase = member(12, refusal_phase, HttpBody::Phase::kTrailerLine);
    is_text = member(14, is_text);
    utf8 = member(15, utf8, Utf8State::kInvalid);
    member.Require(refusal_phase != HttpBody::Phase::kSized || remaining[Side::kUpstream] > 0);
  }

  void SetRefusalBody(const HttpBody& body) {
    refusal_phase = body.phase;
    remaining[Side::kUpstream] = body.remaining;
  }

  PerSide<uint64_t> remaining;  // Bytes to come of a frame's payload, or of a refusal's body.
  union {
    HeadProgress head;  // In kOpening.
    uint32_t mask;      // Afterwards: the client's, rotated to start at its next byte of payload.
  };
  PerSide<Sender> senders;
  Stage stage : 2;
  bool has_extension : 1;  // An agreed extension may use the reserved bits.
  bool upstream_sent_pong : 1;
  bool is_text : 1;  // Of the client's message. A relay keeps neither this, `utf8` nor `mask`.
  Utf8State utf8 : 4;
  HttpBody::Phase refusal_phase : 4;
};

}  // namespace idlegate::websocket
