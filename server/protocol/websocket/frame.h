// The layout of a WebSocket frame (RFC 6455, section 5.2).
#pragma once

#include <cstdint>
#include <cstring>
#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "server/net/bytes.h"

namespace idlegate {

enum class Opcode : uint8_t {
  kContinuation = 0,
  kText = 1,
  kBinary = 2,
  kClose = 8,
  kPing = 9,
  kPong = 10,
};

struct WebSocketHeader {
  static constexpr size_t kMaxControlPayload = 125;

  // Returns nothing until the whole header has come.
  static std::optional<WebSocketHeader> Read(std::string_view input) {
    if (input.size() < 2) return std::nullopt;
    const uint8_t first = ByteAt(input, 0);
    const uint8_t length = ByteAt(input, 1) & 0x7F;
    const size_t extended = length < 126 ? 0 : length == 126 ? 2 : 8;
    WebSocketHeader header{.opcode = static_cast<Opcode>(first & 0x0F),
                           .final = (first & 0x80) != 0,
                           .reserved = (first & 0x70) != 0,
                           .masked = (ByteAt(input, 1) & 0x80) != 0};
    header.size = 2 + extended + (header.masked ? sizeof header.mask : 0);
    if (input.size() < header.size) return std::nullopt;
    header.payload = extended == 0 ? length : ReadBigEndian({input.data() + 2, extended});
    header.shortest = extended == ExtendedSize(header.payload);
    if (header.masked) std::memcpy(&header.mask, input.data() + 2 + extended, sizeof header.mask);
    return header;
  }

  // How many bytes after the first two it takes to state this length.
  static constexpr size_t ExtendedSize(uint64_t length) {
    return length <= kMaxControlPayload ? 0 : length <= UINT16_MAX ? 2 : 8;
  }

  [[nodiscard]] bool is_control() const { return opcode >= Opcode::kClose; }

  // An unmasked copy of as much of the payload as `frame` has.
  [[nodiscard]] std::string Payload(std::string_view frame) const;

  Opcode opcode = Opcode::kContinuation;
  bool final = false;
  bool reserved = false;
  bool masked = false;
  bool shortest = false;  // The length is stated in as few bytes as it can be.
  uint32_t mask = 0;      // Its bytes are in wire order, whatever the host's.
  size_t size = 0;
  uint64_t payload = 0;
};

// Masks or unmasks. Returns the mask for the bytes that follow these.
uint32_t ApplyMask(uint32_t mask, std::span<char> bytes);

// Appends a whole message. A masked one gets a new random key.
void AppendWebSocketFrame(Opcode opcode, std::string_view payload, bool masked, std::string& out);

}  // namespace idlegate
