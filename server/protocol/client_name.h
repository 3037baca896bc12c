// What can be a client's name, whichever source it comes from.
#pragma once

#include <string_view>

#include "server/protocol/utf8.h"

namespace idlegate {

// A name is UTF-8, is not empty and has no control character. The caller checks its length.
inline bool IsClientName(std::string_view text) {
  do {
    const std::string_view character = FirstCharacter(text);
    if (character.empty() || IsControlCharacter(character)) return false;
    text.remove_prefix(character.size());
  } while (!text.empty());
  return true;
}

}  // namespace idlegate
