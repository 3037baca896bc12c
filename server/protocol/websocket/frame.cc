#include "server/protocol/websocket/frame.h"

#include <openssl/rand.h>

#include <array>
#include <bit>

namespace idlegate {

std::string WebSocketHeader::Payload(std::string_view frame) const {
  std::string bytes(frame.substr(size, payload));
  ApplyMask(mask, bytes);
  return bytes;
}

uint32_t ApplyMask(uint32_t mask, std::span<char> bytes) {
  const uint64_t wide_mask = uint64_t{mask} << 32 | mask;
  size_t at = 0;
  for (uint64_t word = 0; at + sizeof word <= bytes.size(); at += sizeof word) {
    std::memcpy(&word, bytes.data() + at, sizeof word);
    word ^= wide_mask;
    std::memcpy(bytes.data() + at, &word, sizeof word);
  }
  const auto key = std::bit_cast<std::array<char, 4>>(mask);
  for (; at < bytes.size(); ++at) bytes[at] = static_cast<char>(bytes[at] ^ key[at % 4]);
  return std::bit_cast<uint32_t>(
      std::array{key[at % 4], key[(at + 1) % 4], key[(at + 2) % 4], key[(at + 3) % 4]});
}

void AppendWebSocketFrame(Opcode opcode, std::string_view payload, bool masked, std::string& out) {
  const size_t extended = WebSocketHeader::ExtendedSize(payload.size());
  const size_t length = extended == 0 ? payload.size() : extended == 2 ? 126 : 127;
  out += static_cast<char>(0x80 | static_cast<uint8_t>(opcode));
  out += static_cast<char>((masked ? 0x80 : 0) | length);
  AppendBigEndian(payload.size(), extended, out);
  if (!masked) {
    out += payload;
    return;
  }
  std::array<unsigned char, 4> key{};
  RAND_bytes(key.data(), key.size());
  out.append(key.begin(), key.end()).append(payload);
  ApplyMask(std::bit_cast<uint32_t>(key), std::span(out).last(payload.size()));
}

}  // namespace idlegate
