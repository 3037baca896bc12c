// A number in base 128, low digits first, in which a byte's top bit says that another follows.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "server/net/bytes.h"

namespace idlegate::length {

struct Varint {
  size_t size = 0;     // 0 until it is whole.
  uint64_t value = 0;  // UINT64_MAX if it has more than 9 bytes.
};

inline Varint ReadVarint(std::string_view input) {
  constexpr size_t kLongest = 9;
  uint64_t value = 0;
  for (size_t at = 0; at < input.size(); ++at) {
    if (at == kLongest) return {at, UINT64_MAX};
    value |= uint64_t{ByteAt(input, at) & 0x7FU} << 7 * at;
    if (ByteAt(input, at) < 0x80) return {at + 1, value};
  }
  return {};
}

inline std::string WriteVarint(uint64_t value) {
  std::string bytes;
  for (; value >= 0x80; value >>= 7) bytes += static_cast<char>(value | 0x80);
  return bytes += static_cast<char>(value);
}

}  // namespace idlegate::length
