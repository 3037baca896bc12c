#include "server/protocol/websocket/rules.h"

#include "server/protocol/framing.h"
#include "server/protocol/utf8.h"

namespace idlegate::websocket {
namespace {

// Section 7.4, with the codes that IANA has registered since.
std::optional<Piece> FindCloseFault(std::string_view payload) {
  if (payload.empty()) return std::nullopt;
  if (payload.size() == 1) return ErrorPiece("a Close has half a status code");
  const uint64_t code = ReadBigEndian(payload.substr(0, 2));
  const bool allowed = (code >= 1000 && code <= 1003) || (code >= 1007 && code <= 1014) ||
                       (code >= 3000 && code <= 4999);
  if (!allowed) return ErrorPiece("a Close has a status code that may not be sent");
  if (IsUtf8(payload.substr(2))) return std::nullopt;
  return ErrorPiece("the text of a Close is not UTF-8", Fault::kBadText);
}

uint16_t CloseCode(CloseReason reason, Fault fault) {
  using enum CloseReason;
  switch (reason) {
    case kProtocolError:
      return fault == Fault::kBadText ? 1007 : fault == Fault::kTooBig ? 1009 : 1002;
    case kDenied:
    case kReplaced:
    case kKicked:
      return 1008;
    case kUpstreamClosed:
    case kUpstreamReset:
    case kUpstreamUnreachable:
    case kUpstreamStalled:
      return 1011;
    case kUpstreamDrained:
      return 1012;
    case kShed:
    case kOverloaded:
      return 1013;
    default:
      return 1001;
  }
}

}  // namespace

Piece ControlFrame(Side from, const WebSocketHeader& header, std::string_view input) {
  const size_t size = header.size + header.payload;
  if (input.size() < size) return {};
  if (header.opcode != Opcode::kClose) {
    return {.kind = header.opcode == Opcode::kPing ? Piece::Kind::kPing : Piece::Kind::kPong,
            .size = size};
  }
  if (from == Side::kClient) {
    if (const std::optional<Piece> fault = FindCloseFault(header.Payload(input))) return *fault;
  }
  return {.kind = Piece::Kind::kLast, .size = size};
}

std::string ClosePayload(CloseReason reason, Fault fault) {
  std::string payload;
  AppendBigEndian(CloseCode(reason, fault), 2, payload);
  return payload.append(Name(reason));
}

}  // namespace idlegate::websocket
