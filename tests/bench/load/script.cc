#include "tests/bench/load/script.h"

#include <functional>
#include <numeric>
#include <stdexcept>

namespace idlegate::bench {
namespace {

using namespace std::string_literals;

constexpr size_t kLengthHeader = 5;

std::string BigEndian(size_t value, size_t size) {
  std::string bytes(size, '\0');
  for (size_t i = size; i-- > 0; value >>= 8) bytes[i] = static_cast<char>(value);
  return bytes;
}

std::string LengthFrame(char type, const std::string& payload) {
  return type + BigEndian(payload.size(), kLengthHeader - 1) + payload;
}

std::string WebSocketFrame(char first, std::string payload, bool masked) {
  const size_t mask_bit = masked ? 0x80 : 0;
  std::string header(1, first);
  if (payload.size() < 126) {
    header += BigEndian(mask_bit | payload.size(), 1);
  } else if (payload.size() <= 0xFFFF) {
    header += BigEndian(mask_bit | 126, 1) + BigEndian(payload.size(), 2);
  } else {
    header += BigEndian(mask_bit | 127, 1) + BigEndian(payload.size(), 8);
  }
  if (masked) {
    constexpr std::string_view kMask = "mask";
    header += kMask;
    for (size_t i = 0; i < payload.size(); ++i) {
      payload[i] = static_cast<char>(payload[i] ^ kMask[i % kMask.size()]);
    }
  }
  return header + payload;
}

std::string MqttString(const std::string& text) { return BigEndian(text.size(), 2) + text; }

std::string MqttPacket(char first, const std::string& body) {
  std::string header(1, first);
  size_t rest = body.size();
  for (; rest > 0x7F; rest >>= 7) header += BigEndian(rest | 0x80, 1);
  return header + BigEndian(rest, 1) + body;
}

std::string Jt808Frame(size_t id, const std::string& body) {
  std::string inner = BigEndian(id, 2) + BigEndian(body.size(), 2) +
                      BigEndian(0x0138'0000'0001, 6) + BigEndian(2, 2);
  inner += body;
  inner += std::reduce(inner.begin(), inner.end(), '\0', std::bit_xor<char>());
  std::string frame = "\x7E";
  for (const char byte : inner) {
    frame += byte == '\x7E' ? "\x7D\x02" : byte == '\x7D' ? "\x7D\x01" : std::string(1, byte);
  }
  return frame + '\x7E';
}

Exchange Echoed(const std::string& frame) { return {frame, frame}; }

}  // namespace

Script::Script(std::string_view protocol, size_t message_size, int keep_alive)
    : keep_alive_(keep_alive) {
  const std::string payload(message_size, 'x');
  if (protocol == "raw" || protocol == "line") {
    heartbeat_ = {"PING\n", protocol == "raw" ? "PING\n" : "PONG\n"};
    message_ = Echoed(payload + '\n');
  } else if (protocol == "length") {
    framing_ = Framing::kLength;
    heartbeat_ = {LengthFrame(1, ""), LengthFrame(2, "")};
    message_ = Echoed(LengthFrame(3, payload));
  } else if (protocol == "websocket") {
    framing_ = Framing::kWebSocket;
    heartbeat_ = {WebSocketFrame('\x89', "", true), WebSocketFrame('\x8A', "", false)};
    message_ = {WebSocketFrame('\x81', payload, true), WebSocketFrame('\x81', payload, false)};
  } else if (protocol == "mqtt") {
    framing_ = Framing::kMqtt;
    heartbeat_ = {MqttPacket('\xC0', ""), MqttPacket('\xD0', "")};
    message_ = Echoed(MqttPacket('\x30', MqttString("t") + payload));
  } else if (protocol == "tk103") {
    framing_ = Framing::kTk103;
    heartbeat_ = {"(027000000001BP00027000000001HSO)", "(027000000001AP01HSO)"};
    message_ = Echoed("(027000000001BR00" + payload + ')');
  } else if (protocol == "jt808") {
    framing_ = Framing::kJt808;
    heartbeat_ = {Jt808Frame(0x0002, ""), "\x7E\x80\x01", '\x7E'};
    message_ = Echoed(Jt808Frame(0x0900, payload));
  } else if (protocol == "ocpp") {
    framing_ = Framing::kWebSocket;
    heartbeat_ = {WebSocketFrame('\x81', R"([2,"1001","Heartbeat",{}])", true), "\x81", ']'};
    message_ = {WebSocketFrame('\x82', payload, true), WebSocketFrame('\x82', payload, false)};
  } else {
    throw std::invalid_argument("unknown protocol " + std::string(protocol));
  }
}

std::string Script::Greeting(size_t client) const {
  const std::string identity = "device-" + std::to_string(100'000'000 + client);
  switch (framing_) {
    case Framing::kLine:
      return "ID " + identity + '\n';
    case Framing::kLength:
      return LengthFrame(3, identity);
    case Framing::kWebSocket:
      return "GET /?id=" + identity +
             " HTTP/1.1\r\nHost: localhost\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
             "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13\r\n\r\n";
    case Framing::kMqtt:
      // Version 3.1.1, with a clean session.
      return MqttPacket('\x10', MqttString("MQTT") + "\x04\x02" + BigEndian(keep_alive_, 2) +
                                    MqttString(identity));
    case Framing::kTk103:
      return '(' + std::to_string(100'000'000'000 + client) + "BP05)";
    case Framing::kJt808:
      return Jt808Frame(0x0102, identity);
  }
  return {};
}

std::string Script::Welcome(std::string_view greeting) const {
  if (framing_ == Framing::kWebSocket) {
    return "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
           "Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n\r\n";
  }
  return framing_ == Framing::kMqtt ? MqttPacket('\x20', "\0\0"s) : std::string(greeting);
}

bool Script::IsWhole(std::string_view bytes) const {
  // Greetings are short enough for their length to fit the header's last byte.
  const auto has_body = [bytes](size_t header) {
    return bytes.size() >= header &&
           bytes.size() >= header + static_cast<unsigned char>(bytes[header - 1]);
  };
  switch (framing_) {
    case Framing::kLine:
      return bytes.ends_with('\n');
    case Framing::kLength:
      return has_body(kLengthHeader);
    case Framing::kWebSocket:
      return bytes.ends_with("\r\n\r\n");
    case Framing::kMqtt:
      return has_body(2);
    case Framing::kTk103:
      return bytes.ends_with(')');
    case Framing::kJt808:
      return bytes.size() > 1 && bytes.ends_with('\x7E');
  }
  return false;
}

}  // namespace idlegate::bench
