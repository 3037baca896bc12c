// WebSocket by itself, with heartbeats in its messages, and around another protocol.
#pragma once

#include "server/net/bytes.h"
#include "tests/protocol/websocket_samples.h"
#include "tests/sim/dialect.h"

namespace idlegate::sim::speeches {

struct WebSocket : Speech {
  // The tags of control frames that are empty, and that have the gateway's mark.
  static constexpr int kEmpty = -1;
  static constexpr int kMarked = -2;
  static constexpr std::string_view kMark = "idlegate";

  struct Parts {
    size_t size = 0;  // 0 until the frame is whole.
    int first_byte = 0;
    std::string start;  // Of the payload, unmasked.
  };

  WebSocket() {
    manners = {.keys = "protocol: websocket",
               .identity = "from: header, name: X-Name, ",
               .opening_steps = 1,
               .websocket = true,
               .gateway_pings = true,
               .beats_between_frames = true};
  }

  static std::string Wrap(Side from, int first_byte, std::string_view payload) {
    return from == Side::kClient ? testing::Masked(first_byte, payload)
                                 : testing::Unmasked(first_byte, payload);
  }

  static Parts Unwrap(std::string_view input) {
    if (input.size() < 2) return {};
    const size_t short_size = ByteAt(input, 1) & 127;
    const size_t extended = short_size == 127 ? 8 : short_size == 126 ? 2 : 0;
    const bool masked = ByteAt(input, 1) > 127;
    const size_t header = 2 + extended + (masked ? 4 : 0);
    if (input.size() < header) return {};
    const size_t payload = extended == 0 ? short_size : ReadBigEndian(input.substr(2, extended));
    if (input.size() < header + payload) return {};
    std::string start(input.substr(header, std::min<size_t>(payload, 80)));
    for (size_t at = 0; masked && at < start.size(); ++at) {
      start[at] = static_cast<char>(start[at] ^ input[header - 4 + at % 4]);
    }
    return {header + payload, ByteAt(input, 0), start};
  }

  [[nodiscard]] std::string Greeting(const Dialect& dialect, size_t) const override {
    return testing::UpgradeRequest("X-Name: " + dialect.name + "\r\n");
  }
  [[nodiscard]] std::string Answer(size_t) const override { return testing::UpgradeResponse(); }
  [[nodiscard]] size_t OpeningSize(std::string_view input, size_t) const override {
    const size_t end = input.find("\r\n\r\n");
    const bool refuses = input.starts_with("HTTP/1.1 ") && !input.starts_with("HTTP/1.1 101");
    return end == kNotFound || refuses ? 0 : end + 4;
  }
  Message Data(const Dialect&, Side from, size_t size, Random& random) const override {
    const std::string body = Text(size, random);
    Message message{.body = body, .echo = testing::Unmasked(0x81, body)};
    if (random.OneIn(2)) {
      message.frames = {Wrap(from, 0x81, body)};
    } else {
      const size_t cut = random.Between(0, body.size());
      message.frames = {Wrap(from, 0x01, body.substr(0, cut)), Wrap(from, 0x80, body.substr(cut))};
    }
    return message;
  }
  [[nodiscard]] std::string Heartbeat(Side from, Kind kind, int tag) const override {
    const std::string own(1, static_cast<char>(tag));
    return Wrap(from, kind == Kind::kPing ? 0x89 : 0x8a,
                tag == kEmpty    ? ""
                : tag == kMarked ? kMark
                                 : std::string_view(own));
  }
  [[nodiscard]] Frame Scan(std::string_view input) const override {
    const auto [size, first_byte, start] = Unwrap(input);
    const int opcode = first_byte & 15;
    if (size == 0) return {};
    if (opcode <= 8) return {opcode == 8 ? Kind::kFarewell : Kind::kData, size};
    return {opcode == 9 ? Kind::kPing : Kind::kPong, size,
            start.empty()    ? kEmpty
            : start == kMark ? kMarked
                             : ByteAt(start, 0)};
  }
};

struct WebSocketRules : WebSocket {
  WebSocketRules() {
    manners.heartbeat =
        R"(rules: [{match: json, ping: '\["ping",(\d+)\]', pong: '["pong",$1]'}], )";
    manners.forwarding = Manners::Forwarding::kOptional;
    manners.passes_pings = true;
    manners.beats_between_frames = false;
  }

  [[nodiscard]] std::string Heartbeat(Side from, Kind kind, int tag) const override {
    if (tag < 0) return WebSocket::Heartbeat(from, kind, tag);
    const char* start = kind == Kind::kPing ? R"(["ping", )" : R"(["pong", )";
    return Wrap(from, 0x81, start + std::to_string(tag) + "]");
  }
  [[nodiscard]] Frame Scan(std::string_view input) const override {
    const auto [size, first_byte, start] = Unwrap(input);
    if (first_byte != 0x81 || !start.starts_with('[')) return WebSocket::Scan(input);
    return {start[3] == 'i' ? Kind::kPing : Kind::kPong, size, std::stoi(start.substr(8))};
  }
};

template <typename Inner>
struct InWebSocket : WebSocket {
  static constexpr int kWhole = 0x80 | Inner::kOpcode;

  InWebSocket() {
    manners = inner.manners;
    manners.keys = Inner::kKeysInWebSocket;
    manners.opening_steps = 2;
    manners.websocket = true;
  }

  static std::string Offer() {
    return "Sec-WebSocket-Protocol: " + std::string(Inner::kSubprotocol) + "\r\n";
  }

  [[nodiscard]] std::string Greeting(const Dialect& dialect, size_t step) const override {
    return step == 0 ? testing::UpgradeRequest(Offer())
                     : Wrap(Side::kClient, kWhole, inner.Greeting(dialect, 0));
  }
  [[nodiscard]] std::string Answer(size_t step) const override {
    return step == 0 ? testing::UpgradeResponse(Offer())
                     : Wrap(Side::kUpstream, kWhole, inner.Answer(0));
  }
  [[nodiscard]] size_t OpeningSize(std::string_view input, size_t step) const override {
    if (step == 0) return WebSocket::OpeningSize(input, 0);
    const Parts parts = Unwrap(input);
    return parts.first_byte == kWhole && inner.OpeningSize(parts.start, 0) != 0 ? parts.size : 0;
  }
  // A frame may come in two messages, or in two fragments. Neither part could be a heartbeat.
  Message Data(const Dialect& dialect, Side from, size_t size, Random& random) const override {
    const std::string frame = inner.Data(dialect, from, size, random).echo;
    if (random.OneIn(2)) return {{Wrap(from, kWhole, frame)}};
    const size_t cut = random.Between(1, frame.size() - 3);
    const bool fragments = random.OneIn(2);
    return {{Wrap(from, fragments ? Inner::kOpcode : kWhole, frame.substr(0, cut)),
             Wrap(from, fragments ? 0x80 : kWhole, frame.substr(cut))}};
  }
  [[nodiscard]] std::string Heartbeat(Side from, Kind kind, int tag) const override {
    return tag < 0 ? WebSocket::Heartbeat(from, kind, tag)
                   : Wrap(from, kWhole, inner.Heartbeat(from, kind, tag));
  }
  [[nodiscard]] Frame Scan(std::string_view input) const override {
    const auto [size, first_byte, start] = Unwrap(input);
    if (first_byte != kWhole) return WebSocket::Scan(input);
    const Frame carried = inner.Scan(start);
    return {carried.size == start.size() ? carried.kind : Kind::kData, size};
  }

  Inner inner;
};

}  // namespace idlegate::sim::speeches
