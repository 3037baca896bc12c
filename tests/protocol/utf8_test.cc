#include "server/protocol/utf8.h"

#include "tests/protocol/any_split.h"

namespace idlegate::testing {
namespace {

std::string Encode(uint32_t point, size_t size) {
  std::string bytes(size, '\0');
  for (size_t at = size - 1; at > 0; --at, point >>= 6) {
    bytes[at] = static_cast<char>(0x80 | (point & 0x3F));
  }
  bytes[0] = static_cast<char>(size == 1 ? point : 0xFF00U >> size | point);
  return bytes;
}

TEST_CASE("UTF-8: only the shortest form of a scalar value is valid") {
  constexpr std::array<uint32_t, 5> kLimits{0, 0x80, 0x800, 0x10000, 0x200000};
  size_t wrong = 0;
  for (size_t size = 1; size <= 4; ++size) {
    // The first and the last value of each final byte.
    for (uint32_t point = 0; point < kLimits[size]; point += point % 64 == 0 ? 63 : 1) {
      const bool scalar = point <= 0x10FFFF && (point < 0xD800 || point > 0xDFFF);
      wrong += IsUtf8(Encode(point, size)) != (scalar && point >= kLimits[size - 1]) ? 1 : 0;
    }
  }
  CHECK(wrong == 0);
}

TEST_CASE("UTF-8: a fault is found wherever it lies in a run of ASCII") {
  for (size_t at = 0; at < 40; ++at) {
    const auto around = [&](std::string_view hex) {
      return std::string(at, 'a') + Hex(hex) + std::string(40, 'a');
    };
    CHECK(IsUtf8(around("f09f9880")));
    for (const char* fault : {"80", "c2", "e282", "f09f98", "f888808080", "fe", "ff"}) {
      CHECK_FALSE(IsUtf8(around(fault)));
    }
  }
  CHECK_FALSE(IsUtf8(Hex("e282")));
}

}  // namespace
}  // namespace idlegate::testing
