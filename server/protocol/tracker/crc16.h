// A CRC-16 that takes the low bit of each byte first.
#pragma once

#include <array>
#include <cstdint>
#include <string_view>

namespace idlegate::tracker {

template <uint16_t kPolynomial>
class Crc16 {
 public:
  static uint16_t Add(uint16_t crc, uint8_t byte) {
    return static_cast<uint16_t>(crc >> 8 ^ kTable[(crc ^ byte) & 0xFF]);
  }

  static uint16_t Add(uint16_t crc, std::string_view bytes) {
    for (const char byte : bytes) crc = Add(crc, static_cast<uint8_t>(byte));
    return crc;
  }

 private:
  static constexpr std::array<uint16_t, 256> kTable = [] {
    std::array<uint16_t, 256> table{};
    for (unsigned byte = 0; byte < table.size(); ++byte) {
      unsigned crc = byte;
      for (int bit = 0; bit < 8; ++bit) crc = crc >> 1 ^ ((crc & 1) != 0 ? kPolynomial : 0);
      table[byte] = static_cast<uint16_t>(crc);
    }
    return table;
  }();
};

}  // namespace idlegate::tracker
