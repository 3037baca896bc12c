#include "config/notation.h"

#include <algorithm>
#include <array>
#include <string>

#include "config/text.h"

namespace idlegate::config {
namespace {

constexpr std::string_view kHexDigits = "0123456789abcdefABCDEF";

constexpr auto kControlNames =
    std::to_array<std::string_view>({"cr", "lf", "crlf", "nul", "stx", "etx", "tab"});
constexpr auto kOtherNames = std::to_array<std::string_view>(
    {"cr+lf", "cr lf", "cr/lf", "newline", "null", "space", "comma", "^m", "^j", "^m^j", "^@"});

}  // namespace

std::string_view FindEscape(std::string_view text) {
  for (size_t at = 0; (at = text.find('\\', at)) != kNone && at + 1 < text.size(); ++at) {
    const char kind = text[at + 1];
    if (std::string_view("01234567abefnrtv").find(kind) != kNone) return text.substr(at, 2);
    std::string_view rest = text.substr(at + 2, kind == 'u' ? 4 : 2);
    const size_t digits = TakeWhile(rest, kHexDigits).size();
    if (((kind == 'x' || kind == 'X') && digits > 0) || (kind == 'u' && digits == 4)) {
      return text.substr(at, 2 + digits);
    }
  }
  return {};
}

bool SpellsBytes(std::string_view text) {
  const std::string lower = Lower(text);
  std::string_view rest = lower;
  while (rest.starts_with("0x") && rest.find_first_of(kHexDigits, 2) == 2) {
    rest.remove_prefix(2);
    TakeWhile(rest, kHexDigits);
    TakeWhile(rest, " ,");
    if (rest.empty()) return true;
  }
  return std::ranges::any_of(kControlNames, [&](std::string_view name) {
    return lower.find("<" + std::string(name) + ">") != kNone;
  });
}

bool NamesBytes(std::string_view text) {
  const std::string lower = Lower(text);
  return std::ranges::count(kControlNames, lower) + std::ranges::count(kOtherNames, lower) != 0;
}

}  // namespace idlegate::config
