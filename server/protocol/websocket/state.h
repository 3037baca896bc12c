// What the WebSocket protocol remembers of one session.
#pragma once

#include <cstdint>

#include "server/protocol/http/head_search.h"
#include "server/protocol/http/http_body.h"
#include "server/protocol/http/request_body.h"
#include "server/protocol/state_members.h"
#include "server/protocol/utf8.h"

namespace idlegate::websocket {

enum class Stage : uint8_t {
  kOpening,
  kOpen,
  kRefusing,  // The upstream has not upgraded, and the body of its response is relayed.
};

struct Sender {
  bool fragmented : 1;  // Its latest data frame is not the last of its message.
  bool sent_close : 1;
  // Of a plain request, so only the client's are used.
  RequestBody::Phase body_phase : 3;
  bool wants_no_body : 1;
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
    is_request = member(16, is_request);
    client.body_phase = member(17, client.body_phase, RequestBody::Phase::kMalformed);
    body_may_announce = member(18, body_may_announce);
    client.wants_no_body = member(19, client.wants_no_body);
    const bool in_body = client.body_phase == RequestBody::Phase::kSized ||
                         client.body_phase == RequestBody::Phase::kChunkData;
    member.Require(!in_body || remaining[Side::kClient] > 0);
    member.Require(!is_request || stage != Stage::kOpen);
    member.Require(refusal_phase != HttpBody::Phase::kSized || remaining[Side::kUpstream] > 0);
  }

  void SetRefusalBody(const HttpBody& body) {
    refusal_phase = body.phase;
    remaining[Side::kUpstream] = body.remaining;
  }

  void SetRequestBody(const RequestBody& body) {
    senders[Side::kClient].body_phase = body.phase;
    remaining[Side::kClient] = body.remaining;
  }

  PerSide<uint64_t> remaining;  // Bytes to come of a frame's payload, or of an HTTP body.
  union {
    HeadProgress head;  // In kOpening: first the request's, and then the response's.
    uint32_t mask;      // On a server: the client's, rotated to start at its next byte of payload.
    uint32_t deadline_ms;  // On a relay: what `heartbeat.negotiated` has found, or 0.
  };
  PerSide<Sender> senders;
  Stage stage : 2;
  bool has_extension : 1;  // An agreed extension may use the reserved bits.
  bool upstream_sent_pong : 1;
  bool is_request : 1;         // A plain one, which is not an upgrade.
  bool body_may_announce : 1;  // The start of its response's body is still to be read.
  bool is_text : 1;  // Of the client's message. A relay keeps neither this, `utf8` nor `mask`.
  Utf8State utf8 : 4;
  HttpBody::Phase refusal_phase : 4;
};

}  // namespace idlegate::websocket
