// What can be a client's name, whichever source it comes from.
#pragma once

#include <algorithm>
#include <string_view>

#include "server/protocol/utf8.h"

namespace idlegate {

// UTF-8 that is not empty and has no control character. Its length is judged apart.
inline bool IsClientName(std::string_view text) {
  const auto is_c0 = [](unsigned char byte) { return byte < 0x20 || byte == 0x7F; };
  // U+0080 to U+009F are C2 80 to C2 9F in UTF-8.
  const auto is_c1 = [](unsigned char lead, unsigned char next) {
    return lead == 0xC2 && next < 0xA0;
  };
  return !text.empty() && IsUtf8(text) && std::ranges::none_of(text, is_c0) &&
         std::ranges::adjacent_find(text, is_c1) == text.end();
}

}  // namespace idlegate
