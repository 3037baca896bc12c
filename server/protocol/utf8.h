// Checks UTF-8 as RFC 3629 defines it: no overlong form, no surrogate, nothing past U+10FFFF.
#pragma once

#include <cstdint>
#include <string_view>

namespace idlegate {

// What the next byte of a text must be. A takeover carries these numbers, so they are fixed.
enum class Utf8State : uint8_t {
  kWhole,
  kOneMore,
  kTwoMore,
  kThreeMore,
  kAfterE0,
  kAfterED,
  kAfterF0,
  kAfterF4,
  kInvalid,
};

// Checks the next part of a text, and returns kInvalid from the first byte that cannot be right.
Utf8State ScanUtf8(Utf8State state, std::string_view part);

inline bool IsUtf8(std::string_view text) {
  return ScanUtf8(Utf8State::kWhole, text) == Utf8State::kWhole;
}

// The character that `text` starts with. Empty if that is not UTF-8.
std::string_view FirstCharacter(std::string_view text);

// Whether one whole character is a C0 control, DEL or a C1 control.
bool IsControlCharacter(std::string_view character);

}  // namespace idlegate
