// What RFC 6455 allows in a frame, and the Close that the gateway sends.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "server/protocol/protocol.h"
#include "server/protocol/websocket/frame.h"

namespace idlegate::websocket {

struct FrameContext {
  Side from;
  bool fragmented;  // The sender's latest data frame is not the last of its message.
  bool has_extension = false;
  bool relayed = true;  // A relay checks only what bears on framing.
};

// Returns the rule that `header` breaks, or an empty view.
inline std::string_view BrokenRule(const FrameContext& context, const WebSocketHeader& header) {
  if (header.masked != (context.from == Side::kClient)) {
    return header.masked ? "a server's frame is masked" : "a frame is not masked";
  }
  if (header.payload > INT64_MAX) return "a frame's length has its top bit set";
  const bool control = header.is_control();
  if (header.opcode > (control ? Opcode::kPong : Opcode::kBinary)) {
    return "a frame has a reserved opcode";
  }
  if (header.reserved && (control || !context.has_extension)) {
    return "a frame has a reserved bit that no extension allows";
  }
  if (!header.shortest && (control || !context.relayed)) {
    return "a frame's length is not in its shortest form";
  }
  if (control) {
    if (!header.final) return "a control frame is fragmented";
    if (header.payload <= WebSocketHeader::kMaxControlPayload) return {};
    return "a control frame is over 125 bytes";
  }
  if ((header.opcode == Opcode::kContinuation) == context.fragmented) return {};
  return context.fragmented ? "a message begins inside a fragmented one"
                            : "a continuation frame continues no message";
}

// The control frame that `input` starts with, once it is whole. A Close is kLast.
Piece ControlFrame(Side from, const WebSocketHeader& header, std::string_view input);

// The payload of a Close for this reason.
std::string ClosePayload(CloseReason reason, Fault fault = Fault::kNone);

}  // namespace idlegate::websocket
