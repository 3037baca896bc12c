// Recognises text that spells out other bytes, which YAML hands over letter for letter.
#pragma once

#include <string_view>

namespace idlegate::config {

// The first backslash escape, such as \n or \x00. Empty if there is none.
std::string_view FindEscape(std::string_view text);

// Bytes written as 0x0D0A or 0x0D 0x0A, or with a <CR> or the like among them.
bool SpellsBytes(std::string_view text);

// A name such as CRLF, NUL, tab or ^M.
bool NamesBytes(std::string_view text);

}  // namespace idlegate::config
