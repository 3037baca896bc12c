// Reads and writes unsigned integers in network byte order.
#pragma once

#include <cstddef>
#include <cstdint>
#include <string>
#include <string_view>

namespace idlegate {

constexpr uint8_t ByteAt(std::string_view bytes, size_t index) {
  return static_cast<uint8_t>(bytes[index]);
}

// `bytes` is at most eight bytes long.
constexpr uint64_t ReadBigEndian(std::string_view bytes) {
  uint64_t value = 0;
  for (const char byte : bytes) value = value << 8 | static_cast<uint8_t>(byte);
  return value;
}

inline void AppendBigEndian(uint64_t value, size_t size, std::string& out) {
  while (size-- > 0) out += static_cast<char>(value >> (8 * size));
}

}  // namespace idlegate
