#include "config/text.h"

#include <fmt/core.h>
#include <iconv.h>

#include <algorithm>
#include <cctype>
#include <numeric>
#include <utility>
#include <vector>

namespace idlegate::config {
namespace {

constexpr size_t kMaxQuoted = 60;

bool IsControl(char c) { return static_cast<unsigned char>(c) < ' ' || c == '\x7f'; }

size_t EditDistance(std::string_view a, std::string_view b) {
  std::vector<size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char c : a) {
    size_t diagonal = row[0]++;
    for (size_t i = 1; i < row.size(); ++i) {
      const size_t best = std::min({row[i] + 1, row[i - 1] + 1, diagonal + (c != b[i - 1])});
      diagonal = std::exchange(row[i], best);
    }
  }
  return row.back();
}

}  // namespace

std::string Lower(std::string_view text) {
  std::string lower(text);
  for (char& c : lower) c = static_cast<char>(std::tolower(static_cast<unsigned char>(c)));
  return lower;
}

std::string_view Trim(std::string_view text) {
  constexpr std::string_view kSpace = " \t\r\n";
  TakeWhile(text, kSpace);
  return text.substr(0, text.find_last_not_of(kSpace) + 1);
}

std::string_view TakeWhile(std::string_view& text, std::string_view characters) {
  const std::string_view run = text.substr(0, text.find_first_not_of(characters));
  text.remove_prefix(run.size());
  return run;
}

bool IsWord(std::string_view text, std::string_view others) {
  return !text.empty() && std::ranges::all_of(text, [&](char c) {
    return std::isalnum(static_cast<unsigned char>(c)) || others.find(c) != std::string_view::npos;
  });
}

bool HasControl(std::string_view text) { return std::ranges::any_of(text, IsControl); }

bool IsOff(std::string_view text) {
  const std::string lower = Lower(Trim(text));
  return lower == "off" || lower == "false";
}

bool IsDecimal(std::string_view text) {
  const std::string_view whole = TakeWhile(text, kDigits);
  if (text.empty()) return !whole.empty();
  if (text[0] != '.') return false;
  text.remove_prefix(1);
  return !TakeWhile(text, kDigits).empty() && text.empty();
}

std::optional<int64_t> Scale(std::string_view decimal, int64_t unit, int64_t max) {
  int64_t whole = 0;
  for (const char digit : TakeWhile(decimal, kDigits)) {
    if (whole > max / unit / 10) return std::nullopt;
    whole = whole * 10 + (digit - '0');
  }
  // From the last digit up, so that any number of them is exact.
  int64_t fraction = 0;
  for (; decimal.size() > 1; decimal.remove_suffix(1)) {
    fraction = (fraction + (decimal.back() - '0') * unit + 9) / 10;
  }
  if (whole > max / unit || fraction > max - whole * unit) return std::nullopt;
  return whole * unit + fraction;
}

std::optional<std::string> ToUtf8(std::string_view text, const char* from) {
  std::string result(text.size() * 2, '\0');
  char* in = const_cast<char*>(text.data());
  char* out = result.data();
  size_t in_left = text.size();
  size_t out_left = result.size();
  iconv_t converter = iconv_open("UTF-8", from);
  if (reinterpret_cast<intptr_t>(converter) == -1) return std::nullopt;
  iconv(converter, &in, &in_left, &out, &out_left);
  iconv_close(converter);
  if (in_left != 0) return std::nullopt;
  result.resize(result.size() - out_left);
  return result;
}

bool IsUtf8(std::string_view text) {
  return std::ranges::all_of(text, [](unsigned char c) { return c < 0x80; }) ||
         ToUtf8(text, "UTF-8");
}

std::string Escaped(std::string_view text) {
  const bool utf8 = IsUtf8(text);
  std::string out = "\"";
  for (const char c : text) {
    const auto byte = static_cast<unsigned char>(c);
    if (IsControl(c) || (byte >= 0x80 && !utf8)) {
      out += fmt::format("\\x{:02X}", byte);
      continue;
    }
    if (c == '"' || c == '\\') out += '\\';
    out += c;
  }
  return out + '"';
}

std::string Quoted(std::string_view text) {
  return text.size() <= kMaxQuoted ? Escaped(text) : Escaped(text.substr(0, kMaxQuoted)) + "...";
}

std::string Alternatives(std::span<const std::string_view> choices) {
  std::string all;
  for (const std::string_view& choice : choices) {
    if (!all.empty()) all += &choice == &choices.back() ? " or " : ", ";
    all += choice;
  }
  return all;
}

std::string Suggest(std::string_view typed, std::span<const std::string_view> choices) {
  const std::string lower = Lower(typed.substr(0, kMaxQuoted));
  std::string_view nearest;
  size_t least = std::min<size_t>(3, lower.size() / 2 + 1);
  for (const std::string_view choice : choices) {
    if (const size_t distance = EditDistance(lower, choice); distance < least) {
      least = distance;
      nearest = choice;
    }
  }
  return nearest.empty() ? "expected " + Alternatives(choices)
                         : fmt::format("did you mean {}?", nearest);
}

}  // namespace idlegate::config
