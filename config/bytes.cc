// The kinds of value that hold bytes. Text that only spells out other bytes is refused.
#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <string>

#include "config/kinds.h"
#include "config/text.h"

namespace idlegate::config {
namespace {

constexpr std::string_view kHexDigits = "0123456789abcdefABCDEF";

constexpr auto kControlNames =
    std::to_array<std::string_view>({"cr", "lf", "crlf", "nul", "stx", "etx", "tab"});
constexpr auto kOtherNames = std::to_array<std::string_view>(
    {"cr+lf", "cr lf", "cr/lf", "newline", "null", "space", "comma", "^m", "^j", "^m^j", "^@"});

// The first backslash escape, such as \n or \x00. Empty if there is none.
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

// Bytes written as 0x0D0A or 0x0D 0x0A, or with a <CR> or the like among them.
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

// A name such as CRLF, NUL, tab or ^M.
bool NamesBytes(std::string_view text) {
  const std::string lower = Lower(text);
  return std::ranges::count(kControlNames, lower) + std::ranges::count(kOtherNames, lower) != 0;
}

BytePattern AsHex(const Value& value) {
  const std::string text = Lower(value.Text());
  BytePattern pattern;
  for (std::string_view rest = Trim(text); !rest.empty(); TakeWhile(rest, " \t\n:")) {
    if (rest.starts_with("0x")) rest.remove_prefix(2);
    const std::string_view pair = rest.substr(0, 2);
    uint8_t byte = 0;
    const char* end = std::from_chars(pair.data(), pair.data() + pair.size(), byte, 16).ptr;
    if (pair != "??" && end - pair.data() != 2) {
      throw BadValue{Quoted(pair) + " is not a byte; write two hex digits for each, or ??"};
    }
    pattern.bytes += static_cast<char>(byte);
    pattern.any.push_back(pair == "??");
    rest.remove_prefix(2);
  }
  return pattern;
}

// Text that was surely meant as other bytes must not be taken letter for letter.
std::string AsLiteralBytes(const Value& value) {
  const YamlNode& node = *value.node;
  if (node.kind == YamlNode::Kind::kList && node.items.size() < 2) {
    throw BadValue{"takes one value, not a list; text that starts with [ needs quotes"};
  }
  std::string text = value.Text();
  if (node.has_high_escape) {
    throw BadValue{"YAML reads \\x80 to \\xFF as two bytes each; write {hex: \"C0\"}"};
  }
  if (node.has_octal_escape) {
    throw BadValue{R"(YAML has no octal escapes; write "\x0A" for \012, or {hex: "0A"})"};
  }
  if (SpellsBytes(text)) {
    throw BadValue{Quoted(text) + R"( would be taken as text; write bytes as {hex: "0D 0A"})"};
  }
  // Inside double quotes, a backslash that is left was doubled on purpose.
  const std::string_view escape = FindEscape(text);
  if (escape.empty() || (node.is_double_quoted && !FindEscape(node.text).empty())) return text;
  if (FindEscape(node.text).empty()) {
    throw BadValue{fmt::format(
        R"(the escape {} is not read in a variable; use {{hex: "${{NAME}}"}})", escape)};
  }
  throw BadValue{fmt::format(
      R"(the escape {} needs double quotes, or write {{hex: "0D 0A"}}; "\\" is a plain backslash)",
      escape)};
}

BytePattern AsPattern(const Value& value) {
  if (!value.is_map()) return Literal(AsLiteralBytes(value));
  const Section section(value, "");
  BytePattern pattern;
  if (!section.Has("hex")) section.Report("hex", "missing; text with { } needs quotes");
  section.At("hex").Try([&](const Value& hex) { pattern = AsHex(hex); });
  section.CheckKeys(EnumWords("hex"));
  if (!section.IsFaulty("hex")) return pattern;
  // The fault is reported under `hex`; this keeps the outer key from repeating it.
  value.reading->faulty_keys.insert(value.path);
  throw BadValue{};
}

std::string AsBytes(const Value& value) {
  if (value.IsOff()) throw BadValue{"cannot be off; leave the key out"};
  BytePattern pattern = AsPattern(value);
  if (pattern.bytes.empty()) throw BadValue{"is empty"};
  if (std::count(pattern.any.begin(), pattern.any.end(), true) != 0) {
    throw BadValue{"?? has a meaning only in a ping or a pong"};
  }
  return std::move(pattern.bytes);
}

std::string AsSeparator(const Value& value) {
  std::string bytes = AsBytes(value);
  if (value.is_map()) return bytes;
  if (NamesBytes(bytes)) {
    throw BadValue{R"(takes the bytes themselves, such as "\r\n" or "\0", not their name)"};
  }
  if (!FindEscape(bytes).empty()) {
    throw BadValue{R"(has a doubled backslash; an escape takes one, as in "\n")"};
  }
  return bytes;
}

std::string ShowPattern(const BytePattern& pattern) {
  if (pattern.bytes.empty()) return "\"\"";
  std::string hex;
  const std::string& bytes = pattern.bytes;
  bool is_text =
      !IsOff(bytes) && !SpellsBytes(bytes) && !NamesBytes(bytes) && FindEscape(bytes).empty();
  for (size_t i = 0; i < pattern.bytes.size(); ++i) {
    const auto byte = static_cast<unsigned char>(pattern.bytes[i]);
    is_text = is_text && byte >= ' ' && byte <= '~';
    hex += pattern.any[i] ? " ??" : fmt::format(" {:02X}", byte);
  }
  return is_text ? ShowText(pattern.bytes) : fmt::format("{{hex: \"{}\"}}", hex.substr(1));
}

std::string ShowBytes(const std::string& bytes) {
  return bytes.empty() ? "" : ShowPattern(Literal(bytes));
}

}  // namespace

BytePattern Literal(std::string_view bytes) {
  return {std::string(bytes), std::vector<bool>(bytes.size())};
}

const Kind<BytePattern> kBytePattern{
    AsPattern, ShowPattern,
    fmt::format(R"({{"type": ["string", "number"]}}, {{"type": "object", "required": ["hex"], )"
                R"("additionalProperties": false, "properties": {{"hex": {{"description": )"
                R"("Two digits for each byte. In a heartbeat, ?? is any byte.", )"
                R"("anyOf": [{}, {}]}}}}}})",
                PatternSchema(R"(^((0x)?([\da-fA-F]{2}|\?\?)[\s:]*)*$)"), kVariableSchema)};
const Kind<std::string> kByteString{AsBytes, ShowBytes, kBytePattern.schema};
const Kind<std::string> kSeparator{AsSeparator, ShowBytes, kBytePattern.schema};

}  // namespace idlegate::config
