// The steps that backends take in reading a path. Each takes some of them, in an order of its own.
#pragma once

#include <algorithm>
#include <array>
#include <cctype>
#include <string>
#include <string_view>
#include <vector>

namespace idlegate::backend_readings {

inline void Decode(std::string& path) {
  const auto is_hex = [&](size_t at) { return std::isxdigit(static_cast<uint8_t>(path[at])) != 0; };
  for (size_t at = 0; at + 2 < path.size(); ++at) {
    if (path[at] != '%' || !is_hex(at + 1) || !is_hex(at + 2)) continue;
    path.replace(at, 3, 1, static_cast<char>(std::stoi(path.substr(at + 1, 2), nullptr, 16)));
  }
}

// `edit` gets the segments so far, the last of which is new.
void EditSegments(std::string& path, const auto& edit) {
  std::vector<std::string> segments;
  for (size_t at = 0; at < path.size();) {
    const size_t end = std::min(path.find('/', at + 1), path.size());
    segments.push_back(path.substr(at + 1, end - at - 1));
    edit(segments);
    at = end;
  }
  path.clear();
  for (const std::string& segment : segments) path.append("/").append(segment);
}

inline void CutAt(std::string& text, std::string_view bytes) {
  text.resize(std::min(text.find_first_of(bytes), text.size()));
}

inline constexpr auto kSteps = std::to_array<void (*)(std::string&)>({
    Decode,
    [](std::string& path) { std::ranges::replace(path, '\\', '/'); },
    [](std::string& path) { CutAt(path, {"?#\0", 3}); },
    [](std::string& path) { std::erase(path, '\t'); },
    [](std::string& path) {
      for (char& byte : path) byte = static_cast<char>(std::tolower(static_cast<uint8_t>(byte)));
    },
    [](std::string& path) { EditSegments(path, [](auto& all) { CutAt(all.back(), ";"); }); },
    [](std::string& path) {
      EditSegments(path, [](auto& all) {
        if (all.back().empty()) all.pop_back();
      });
    },
    [](std::string& path) {
      EditSegments(path,
                   [](auto& all) { all.back().resize(all.back().find_last_not_of(". ") + 1); });
    },
    [](std::string& path) {
      EditSegments(path, [](auto& all) {
        const size_t dropped = all.back() == "." ? 1 : all.back() == ".." ? 2 : 0;
        all.resize(all.size() - std::min(dropped, all.size()));
      });
    },
});

// Whether `path` is `prefix`, or lies below it.
inline bool IsUnder(std::string_view path, std::string_view prefix) {
  return path.starts_with(prefix) && (path.size() == prefix.size() || path[prefix.size()] == '/');
}

}  // namespace idlegate::backend_readings
