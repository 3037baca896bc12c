// Small operations on text that the readers of this module share.
#pragma once

#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>

namespace idlegate::config {

inline constexpr size_t kNone = std::string_view::npos;
inline constexpr std::string_view kDigits = "0123456789";
inline constexpr std::string_view kLetters = "abcdefghijklmnopqrstuvwxyz";

std::string Lower(std::string_view text);
std::string_view Trim(std::string_view text);
// Removes the leading run of `characters` from `text`, and returns it.
std::string_view TakeWhile(std::string_view& text, std::string_view characters);

// Not empty, and nothing but ASCII letters, digits and `others`.
bool IsWord(std::string_view text, std::string_view others);
bool HasControl(std::string_view text);
// "false" counts too, since tools that rewrite YAML turn a bare off into it.
bool IsOff(std::string_view text);

// Digits, with at most one point among them.
bool IsDecimal(std::string_view text);
// `decimal` times `unit`, rounded up, or nothing if that exceeds `max`. `unit` is under 2^59.
std::optional<int64_t> Scale(std::string_view decimal, int64_t unit, int64_t max);

// `text`, from the iconv encoding `from`. Nothing if it is not valid in that encoding.
std::optional<std::string> ToUtf8(std::string_view text, const char* from);
bool IsUtf8(std::string_view text);

// As a double-quoted YAML string, on one line.
std::string Escaped(std::string_view text);
// Likewise, but cut short enough for a message.
std::string Quoted(std::string_view text);

// "X, Y or Z".
std::string Alternatives(std::span<const std::string_view> choices);
// "did you mean X?" for the choice that `typed` is close to, else "expected X, Y or Z".
std::string Suggest(std::string_view typed, std::span<const std::string_view> choices);

}  // namespace idlegate::config
