#include "tests/sim/dialect.h"

#include <algorithm>
#include <cstring>

#include "tests/protocol/websocket_samples.h"

namespace idlegate::sim {

using Kind = Frame::Kind;

namespace {

using enum ProtocolKind;

uint8_t ByteAt(std::string_view input, size_t at) { return static_cast<uint8_t>(input[at]); }

size_t BigEndian(std::string_view bytes) {
  size_t value = 0;
  for (size_t at = 0; at < bytes.size(); ++at) value = value << 8 | ByteAt(bytes, at);
  return value;
}

std::string WithLength(std::string_view body) {
  std::string frame;
  for (int shift = 24; shift >= 0; shift -= 8) frame += static_cast<char>(body.size() >> shift);
  return frame.append(body);
}

std::string MqttPacket(int first_byte, std::string_view body) {
  std::string packet(1, static_cast<char>(first_byte));
  size_t left = body.size();
  for (; left > 127; left >>= 7) packet += static_cast<char>(left | 128);
  packet += static_cast<char>(left);
  return packet.append(body);
}

std::string WebSocketFrame(Side from, int first_byte, std::string_view payload) {
  return from == Side::kClient ? testing::Masked(first_byte, payload)
                               : testing::Unmasked(first_byte, payload);
}

// Some start like a heartbeat, and none is one.
std::string Text(size_t size, Random& random) {
  std::string text = random.Pick({"d", "d", "P", "PIN", "PONg"});
  const size_t end = text.size() + size;
  size_t at = text.size();
  text.resize(end + sizeof(uint64_t));
  for (; at < end; at += sizeof(uint64_t)) {
    // Eight letters from 'a' to 'p' at a time.
    const uint64_t letters = (random.Next() & 0x0f0f'0f0f'0f0f'0f0f) + 0x6161'6161'6161'6161;
    std::memcpy(&text[at], &letters, sizeof letters);
  }
  text.resize(end);
  return text;
}

Frame ScanLine(std::string_view input) {
  const size_t end = input.find('\n');
  if (end == std::string_view::npos) return {};
  if (input.starts_with("BYE ")) return {Kind::kFarewell, end + 1};
  if (!input.starts_with("PING") && !input.starts_with("PONG")) return {Kind::kData, end + 1};
  return {input[1] == 'I' ? Kind::kPing : Kind::kPong, end + 1,
          input[4] == ' ' ? std::stoi(std::string(input.substr(5, end - 5))) : 0};
}

Frame ScanLength(std::string_view input) {
  if (input.size() < 5) return {};
  const size_t size = 4 + BigEndian(input.substr(0, 4));
  if (input.size() < size) return {};
  if (input[4] > 2) return {input[4] == 'B' ? Kind::kFarewell : Kind::kData, size};
  return {input[4] == 1 ? Kind::kPing : Kind::kPong, size, ByteAt(input, 5)};
}

Frame ScanWebSocket(std::string_view input) {
  if (input.size() < 2) return {};
  const size_t short_size = ByteAt(input, 1) & 127;
  const size_t extended = short_size == 127 ? 8 : short_size == 126 ? 2 : 0;
  const bool masked = ByteAt(input, 1) > 127;
  const size_t header = 2 + extended + (masked ? 4 : 0);
  if (input.size() < header) return {};
  const size_t payload = extended == 0 ? short_size : BigEndian(input.substr(2, extended));
  if (input.size() < header + payload) return {};
  const int opcode = input[0] & 15;
  if (opcode <= 8) return {opcode == 8 ? Kind::kFarewell : Kind::kData, header + payload};
  const int tag = payload == 0 ? 0 : ByteAt(input, header) ^ (masked ? ByteAt(input, 2) : 0);
  return {opcode == 9 ? Kind::kPing : Kind::kPong, header + payload, tag};
}

Frame ScanMqtt(std::string_view input) {
  size_t size = 0;
  size_t at = 1;
  for (;; ++at) {
    if (at >= input.size()) return {};
    size |= size_t{ByteAt(input, at) & 127U} << 7 * (at - 1);
    if (ByteAt(input, at) < 128) break;
  }
  size += at + 1;
  if (input.size() < size) return {};
  const int type = ByteAt(input, 0) >> 4;
  return {type == 12   ? Kind::kPing
          : type == 13 ? Kind::kPong
          : type == 14 ? Kind::kFarewell
                       : Kind::kData,
          size};
}

}  // namespace

std::string Dialect::Greeting() const {
  if (protocol == kWebSocket) return testing::UpgradeRequest("X-Name: " + name + "\r\n");
  const std::string head{0,
                         4,
                         'M',
                         'Q',
                         'T',
                         'T',
                         5,
                         2,
                         0,
                         static_cast<char>(keep_alive_seconds),
                         0,
                         0,
                         static_cast<char>(name.size())};
  return MqttPacket(0x10, head + name);
}

std::string Dialect::Answer() const {
  if (protocol == kWebSocket) return testing::UpgradeResponse();
  return MqttPacket(0x20, std::string(3, '\0'));
}

Message Dialect::Login() const {
  const std::string body = "ID " + name;
  const std::string frame = protocol == kLength ? WithLength(body) : body + "\n";
  return {{frame}, body, frame};
}

size_t Dialect::OpeningSize(std::string_view input) const {
  if (protocol == kMqtt) return ScanMqtt(input).size;
  const size_t end = input.find("\r\n\r\n");
  return end == std::string_view::npos ? 0 : end + 4;
}

Message Dialect::Data(Side from, size_t size, Random& random) const {
  Message message{.body = Text(size, random)};
  const std::string_view body = message.body;
  if (protocol == kWebSocket) {
    message.echo = testing::Unmasked(0x81, body);
    if (random.OneIn(2)) {
      message.frames = {WebSocketFrame(from, 0x81, body)};
    } else {
      const size_t cut = random.Between(0, body.size());
      message.frames = {WebSocketFrame(from, 0x01, body.substr(0, cut)),
                        WebSocketFrame(from, 0x80, body.substr(cut))};
    }
    return message;
  }
  message.echo = protocol == kLine     ? message.body + random.Pick({"\n", "\r\n"})
                 : protocol == kLength ? WithLength(body)
                 : protocol == kMqtt   ? MqttPacket(0x30, std::string{0, 1, 't', 0}.append(body))
                                       : message.body;
  message.frames = {message.echo};
  return message;
}

std::string Dialect::Heartbeat(Side from, Kind kind, int tag) const {
  const bool ping = kind == Kind::kPing;
  const std::string payload(1, static_cast<char>(tag));
  if (protocol == kWebSocket)
    return WebSocketFrame(from, ping ? 0x89 : 0x8a, tag != 0 ? payload : "");
  if (protocol == kMqtt) return MqttPacket(ping ? 0xc0 : 0xd0, {});
  if (protocol == kLength) return WithLength((ping ? "\1" : "\2") + payload);
  return (ping ? "PING" : "PONG") + (tag != 0 ? " " + std::to_string(tag) : "") + "\n";
}

Frame Dialect::Scan(std::string_view input) const {
  if (input.empty()) return {};
  if (protocol == kLine) return ScanLine(input);
  if (protocol == kLength) return ScanLength(input);
  if (protocol == kWebSocket) return ScanWebSocket(input);
  return protocol == kMqtt ? ScanMqtt(input) : Frame{Kind::kData, input.size()};
}

}  // namespace idlegate::sim
