#include "server/protocol/websocket/envelope.h"

#include <algorithm>

#include "server/protocol/framing.h"
#include "server/protocol/websocket/rules.h"

namespace idlegate::websocket {
namespace {

// These bound the work on an opening, which is read again as more of it comes.
constexpr size_t kMaxOpeningSize = size_t{64} << 10;
constexpr size_t kMaxOpeningFrames = 1024;

// Calls `visit(header, offset)` for each data frame whose header has come.
void WalkFrames(Side from, std::string_view frames, Contents& contents, const auto& visit) {
  FrameContext context{from, false};
  size_t count = 0;
  for (size_t at = 0; at < frames.size();) {
    const std::optional<WebSocketHeader> header = WebSocketHeader::Read(frames.substr(at));
    if (!header) return;
    contents.fault = ++count > kMaxOpeningFrames ? "its opening has over 1,024 WebSocket frames"
                                                 : BrokenRule(context, *header);
    contents.closed = header->opcode == Opcode::kClose;
    if (!contents.fault.empty() || contents.closed) return;
    if (!header->is_control()) {
      context.fragmented = !header->final;
      visit(*header, at);
    }
    at += header->size + header->payload;
  }
}

}  // namespace

Envelope::Part Envelope::Next(Side from, std::span<char> input, Beat beat) {
  constexpr size_t kLongestBeat = 2;
  Sender& sender = senders[from];
  const bool client = from == Side::kClient;
  size_t header_size = 0;
  if (sender.remaining == 0) {
    const std::optional<WebSocketHeader> header = WebSocketHeader::Read(View(input));
    if (!header) return {};
    if (const auto rule = BrokenRule({from, sender.fragmented != 0}, *header); !rule.empty()) {
      return {ErrorPiece(rule)};
    }
    if (header->is_control()) {
      const Piece piece = ControlFrame(from, *header, View(input));
      if (piece.kind == Piece::Kind::kLast) sender.sent_close = 1;
      return {piece};
    }
    if (header->payload > kMaxPayload) {
      return {ErrorPiece("a frame has 256 MiB or more", Fault::kTooBig)};
    }
    if (beat != nullptr && header->final && header->payload <= kLongestBeat) {
      const size_t size = header->size + header->payload;
      if (input.size() < size) return {};
      const Piece::Kind kind = beat(from, header->Payload(View(input)));
      // The client may be waiting for this answer, if its ping was inside a larger message.
      if (kind != Piece::Kind::kData) return {{.kind = kind, .crosses = !client, .size = size}};
    }
    sender.fragmented = header->final ? 0 : 1;
    sender.remaining = header->payload & kMaxPayload;
    if (client) mask = header->mask;
    header_size = header->size;
  }
  uint32_t remaining = sender.remaining;
  const Piece piece = TakePayload(remaining, View(input), header_size);
  sender.remaining = remaining & kMaxPayload;
  return {piece, input.subspan(header_size, piece.payload.size()), client ? mask : 0};
}

void Envelope::ListMembers(StateMembers& member) {
  for (const Side side : kSides) {
    Sender& sender = senders[side];
    const uint32_t first = side == Side::kClient ? 1 : 4;
    sender.remaining = member(first, uint32_t{sender.remaining}, kMaxPayload) & kMaxPayload;
    sender.fragmented = member(first + 1, sender.fragmented != 0) ? 1 : 0;
    sender.sent_close = member(first + 2, sender.sent_close != 0) ? 1 : 0;
  }
  Enter(member(7, stage(), TunnelStage::kBare));
  if (stage() == TunnelStage::kOpen) {
    mask = member(8, mask);
  } else {
    head.start = member(9, head.start, HttpHead::kMaxSize);
    head.searched = member(10, head.searched, HttpHead::kMaxSize);
  }
}

const Contents::MessageEnd* Contents::EndOf(size_t size) const {
  const auto end = std::ranges::lower_bound(ends, size, {}, &MessageEnd::carried);
  return end != ends.end() ? &*end : nullptr;
}

Contents Unwrap(Side from, std::string_view frames, uint16_t* seen) {
  const bool too_long = frames.size() > kMaxOpeningSize;
  frames = frames.substr(0, kMaxOpeningSize);
  Contents contents;
  size_t carried = 0;
  WalkFrames(from, frames, contents, [&](const WebSocketHeader& header, size_t at) {
    carried += header.payload;
    const size_t end = at + header.size + header.payload;
    if (header.final && end <= frames.size()) contents.ends.push_back({carried, end});
  });
  if (too_long && contents.fault.empty()) contents.fault = "its opening is over 64 KiB";
  if (seen != nullptr) {
    if (std::exchange(*seen, static_cast<uint16_t>(contents.ends.size())) >= contents.ends.size())
      return contents;
    frames = frames.substr(0, contents.ends.back().wire);
  }
  Contents unused;
  WalkFrames(from, frames, unused, [&](const WebSocketHeader& header, size_t at) {
    contents.bytes += header.Payload(frames.substr(at));
  });
  return contents;
}

}  // namespace idlegate::websocket
