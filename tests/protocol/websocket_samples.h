// WebSocket frames and handshakes for tests, written without the code under test.
#pragma once

#include <string>
#include <string_view>

#include "tests/protocol/conversation.h"

namespace idlegate::testing {

inline ListenerConfig WebSocketRelay() { return {.protocol = FindProtocol("websocket")}; }

inline ListenerConfig WebSocketServer() {
  return {.protocol = FindProtocol("websocket"), .messages = Messages::kEcho};
}

inline std::string Unmasked(int first_byte, std::string_view payload = {}) {
  const size_t size = payload.size();
  std::string frame{static_cast<char>(first_byte), static_cast<char>(size)};
  if (size > 125) {
    frame[1] = size > 65535 ? 127 : 126;
    for (int shift = size > 65535 ? 56 : 8; shift >= 0; shift -= 8) {
      frame += static_cast<char>(size >> shift);
    }
  }
  return frame.append(payload);
}

inline std::string Masked(int first_byte, std::string_view payload = {}) {
  constexpr std::string_view kKey = "\x12\x9A\x56\xF8";
  std::string body(payload);
  for (size_t at = 0; at < body.size(); ++at) body[at] = static_cast<char>(body[at] ^ kKey[at % 4]);
  std::string frame = Unmasked(first_byte, body);
  frame[1] = static_cast<char>(frame[1] | 0x80);
  return frame.insert(frame.size() - body.size(), kKey);
}

// The key is the example of RFC 6455.
inline std::string UpgradeRequest(std::string_view fields = {}, std::string_view target = "/chat") {
  return std::string("GET ")
      .append(target)
      .append(
          " HTTP/1.1\r\nHost: example.com\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
          "Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\nSec-WebSocket-Version: 13\r\n")
      .append(fields)
      .append("\r\n");
}

inline std::string UpgradeResponse(std::string_view fields = {}) {
  return std::string(
             "HTTP/1.1 101 Switching Protocols\r\nUpgrade: websocket\r\nConnection: Upgrade\r\n"
             "Sec-WebSocket-Accept: s3pPLMBiTxaQ9kYGzzhZRbK+xOo=\r\n")
      .append(fields)
      .append("\r\n");
}

// A relay whose upstream has accepted, with these fields.
inline Conversation Upgraded(std::string_view fields = {},
                             const ListenerConfig& config = WebSocketRelay()) {
  Conversation talk(config);
  talk.protocol->ReadGreeting(talk.state, UpgradeRequest(), talk.peer, true);
  talk.protocol->ReadAnswer(talk.state, UpgradeResponse(fields));
  return talk;
}

}  // namespace idlegate::testing
