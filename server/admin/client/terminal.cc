#include "server/admin/client/terminal.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <system_error>

namespace idlegate::client {
namespace {

struct Character {
  uint32_t code;
  size_t size;
};

// No character of more than three bytes steers a terminal, so the bytes of those pass one by one.
Character FirstCharacter(std::string_view text) {
  const auto byte = [&](size_t i) -> uint32_t { return static_cast<unsigned char>(text[i]); };
  const auto continues = [&](size_t i) { return i < text.size() && byte(i) >> 6 == 0b10; };
  if (byte(0) < 0x80) return {byte(0), 1};
  if (byte(0) >> 5 == 0b110 && continues(1)) return {(byte(0) & 0x1f) << 6 | (byte(1) & 0x3f), 2};
  if (byte(0) >> 4 == 0b1110 && continues(1) && continues(2)) {
    return {(byte(0) & 0x0f) << 12 | (byte(1) & 0x3f) << 6 | (byte(2) & 0x3f), 3};
  }
  return {0xfffd, 1};
}

bool Steers(uint32_t code) {
  const bool control = code < 0x20 || (code >= 0x7f && code <= 0x9f);
  const bool mark = code == 0x61c || code == 0x200e || code == 0x200f;
  const bool line_or_direction =
      (code >= 0x2028 && code <= 0x202e) || (code >= 0x2066 && code <= 0x2069);
  return control || mark || line_or_direction;
}

}  // namespace

std::string Harmless(std::string_view text) {
  std::string safe;
  while (!text.empty()) {
    const auto [code, size] = FirstCharacter(text);
    if (Steers(code)) {
      safe += fmt::format("\\u{:04x}", code);
    } else {
      safe += text.substr(0, size);
    }
    text.remove_prefix(size);
  }
  return safe;
}

std::string ShortSpan(int64_t milliseconds) {
  const int64_t seconds = milliseconds / 1000;
  const int64_t minutes = seconds / 60;
  const int64_t hours = minutes / 60;
  if (hours >= 24) return fmt::format("{}d{:02}h", hours / 24, hours % 24);
  if (hours > 0) return fmt::format("{}h{:02}m", hours, minutes % 60);
  if (minutes > 0) return fmt::format("{}m{:02}s", minutes, seconds % 60);
  return seconds > 0 ? fmt::format("{}s", seconds) : fmt::format("{}ms", milliseconds);
}

std::string ShortSize(uint64_t bytes) {
  constexpr std::string_view kUnits = "BKMGTPE";
  auto size = static_cast<double>(bytes);
  size_t unit = 0;
  for (; size >= 1024; size /= 1024) ++unit;
  return fmt::format("{:.{}f}{}", size, unit == 0 ? 0 : 1, kUnits[unit]);
}

std::string SessionCount(int64_t count) {
  return fmt::format("{} session{}", count, count == 1 ? "" : "s");
}

std::string Table(const std::vector<std::vector<std::string>>& rows) {
  std::vector<size_t> widths(rows.front().size());
  for (const auto& row : rows) {
    for (size_t i = 0; i + 1 < row.size(); ++i) {
      widths[i] = std::max(widths[i], Harmless(row[i]).size() + 2);
    }
  }
  std::string text;
  for (const auto& row : rows) {
    if (!text.empty()) text += '\n';
    for (size_t i = 0; i < row.size(); ++i)
      text += fmt::format("{:{}}", Harmless(row[i]), widths[i]);
  }
  return text;
}

std::string ProgressLine(int64_t left, int64_t total) {
  constexpr int64_t kWidth = 30;
  const int64_t percent = total == 0 ? 100 : (total - left) * 100 / total;
  return fmt::format("[{:{}}] {:3}%  {} of {} left", std::string(percent * kWidth / 100, '#'),
                     kWidth, percent, left, total);
}

void Print(std::string_view line) {
  fmt::print("{}\n", line);
  if (std::fflush(stdout) != 0) {
    throw std::system_error(errno, std::generic_category(), "cannot write the output");
  }
}

void PrintError(std::string_view lines) {
  for (size_t start = 0; start < lines.size();) {
    const std::string_view line = lines.substr(start, lines.find('\n', start) - start);
    fmt::print(stderr, "idlegate: {}\n", Harmless(line));
    start += line.size() + 1;
  }
}

}  // namespace idlegate::client
