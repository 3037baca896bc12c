#include "server/protocol/http/request_target.h"

#include <algorithm>
#include <array>
#include <charconv>
#include <cstdint>
#include <utility>

#include "server/protocol/http/http_head.h"

namespace idlegate {
namespace {

// Unicode's case mappings turn these into ASCII letters.
constexpr auto kLettersInDisguise = std::to_array<std::pair<std::string_view, char>>(
    {{"\u0130", 'i'}, {"\u0131", 'i'}, {"\u017f", 's'}, {"\u212a", 'k'}});

bool HasOnly(std::string_view text, std::string_view allowed) {
  return text.find_first_not_of(allowed) == std::string_view::npos;
}

// If `text` ends in another spelling of a byte, removes that and returns the byte.
std::optional<char> TakeLastEscape(std::string& text) {
  const auto take = [&](size_t size, auto byte) {
    text.resize(text.size() - size);
    return static_cast<char>(byte);
  };
  if (text.size() < 2) return std::nullopt;
  const std::string_view before = std::string_view(text).substr(0, text.size() - 2);
  const char* const end = text.data() + text.size();
  for (const std::string_view start : {"%", "%u00", "%U00"}) {
    uint8_t byte = 0;
    if (before.ends_with(start) && std::from_chars(end - 2, end, byte, 16).ptr == end) {
      return take(start.size() + 2, byte);
    }
  }
  const auto lead = static_cast<uint8_t>(end[-2]);
  const auto last = static_cast<uint8_t>(end[-1]);
  if ((last & 0xc0) != 0x80) return std::nullopt;
  // Overlong UTF-8.
  if ((lead & 0xfe) == 0xc0) return take(2, (lead & 1) << 6 | (last & 0x3f));
  for (const auto& [spelling, letter] : kLettersInDisguise) {
    if (text.ends_with(spelling)) return take(spelling.size(), letter);
  }
  return std::nullopt;
}

// A decoded byte may complete another escape, so one pass undoes any depth of encoding.
std::string FullyDecoded(std::string_view text) {
  std::string decoded;
  for (const char sent : text) {
    for (std::optional<char> byte = sent; byte; byte = TakeLastEscape(decoded)) {
      // URL parsers drop or trim control characters.
      if (*byte > '\0' && *byte < ' ') break;
      decoded += *byte == '\\' ? '/' : *byte;
    }
  }
  return AsciiLower(decoded);
}

std::string_view TakeSegment(std::string_view& rest) {
  const std::string_view segment = rest.substr(0, rest.find('/'));
  rest.remove_prefix(std::min(segment.size() + 1, rest.size()));
  return segment;
}

}  // namespace

std::optional<std::string> HostName(std::string_view field) {
  constexpr size_t kLongestName = 253;
  const bool bracketed = field.starts_with('[');
  const size_t colon = field.find(':', bracketed ? field.find(']') : 0);
  if (colon != std::string_view::npos && !HasOnly(field.substr(colon + 1), "0123456789")) {
    return std::nullopt;
  }
  std::string name = AsciiLower(field.substr(0, colon));
  if (bracketed) {
    const bool valid = name.ends_with(']') && name.find(':') != std::string::npos &&
                       HasOnly(name.substr(1, name.size() - 2), "0123456789abcdef:.");
    return valid && name.size() <= kLongestName ? std::optional(name) : std::nullopt;
  }
  if (name.ends_with('.')) name.pop_back();
  if (name.empty() || name.size() > kLongestName || name.starts_with('.') || name.ends_with('.') ||
      name.find("..") != std::string::npos ||
      !HasOnly(name, "abcdefghijklmnopqrstuvwxyz0123456789-._")) {
    return std::nullopt;
  }
  return name;
}

std::optional<LenientPath> LenientPath::Read(std::string_view path) {
  constexpr std::string_view kCuts{";?#\0", 4};
  // A URL parser takes what follows two slashes for a host, and finds the path further on.
  LenientPath reading{.open_ended = FullyDecoded(path).starts_with("//")};
  while (!path.empty()) {
    const std::string decoded = FullyDecoded(TakeSegment(path));
    for (std::string_view rest = decoded; !rest.empty();) {
      const std::string_view whole = TakeSegment(rest);
      std::string_view segment = whole.substr(0, whole.find_first_of(kCuts));
      const bool cut = segment.size() != whole.size();
      segment.remove_prefix(std::min(segment.find_first_not_of(' '), segment.size()));
      if (!segment.empty() && HasOnly(segment, ". ")) return std::nullopt;
      if (!segment.empty() && !reading.open_ended) {
        reading.text.append("/").append(segment.substr(0, segment.find_last_not_of(". ") + 1));
      }
      if (cut && !rest.empty()) reading.open_ended = true;
    }
  }
  return reading;
}

}  // namespace idlegate
