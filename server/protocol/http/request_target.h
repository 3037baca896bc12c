// What a backend could take a request's host and path to be.
#pragma once

#include <optional>
#include <string>
#include <string_view>

namespace idlegate {

// The name in a Host field, in lower case and without its port or final dot. Nothing if backends
// could disagree about it.
std::optional<std::string> HostName(std::string_view field);

// A path as the most lenient backend would read it: decoded until no escape is left, in lower case,
// with a backslash for a slash, and with no parameter, empty segment or padding.
struct LenientPath {
  // `path` has no query. Nothing if it has a dot segment, which could lead anywhere.
  static std::optional<LenientPath> Read(std::string_view path);

  std::string text;  // Each segment follows a slash, so the root is empty.
  // Any segments may follow. In "/a;b%2Fc/d" they depend on whether a backend decodes first.
  bool open_ended = false;
};

}  // namespace idlegate
