#include "config/values.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <utility>

#include "config/duration.h"
#include "config/notation.h"
#include "config/text.h"

namespace idlegate::config {
namespace {

// A number and what follows it, such as "1.5" and "mib".
struct Quantity {
  explicit Quantity(const Value& value) : text(value.Text()) {
    std::string_view rest = Trim(text);
    number = TakeWhile(rest, "0123456789.");
    unit = Lower(rest);
    std::erase(unit, ' ');
  }

  // The number in multiples of 1/`scale`, if it is one and is within `max` of those.
  [[nodiscard]] std::optional<int64_t> Times(int64_t scale, int64_t max) const {
    return IsDecimal(number) ? Scale(number, scale, max) : std::nullopt;
  }

  std::string text;
  std::string number;
  std::string unit;
};

template <size_t kCount>
using Units = std::array<std::pair<std::string_view, int64_t>, kCount>;

template <size_t kCount>
int64_t Factor(const Units<kCount>& units, std::string_view name) {
  const auto found = std::ranges::find(units, name, &Units<kCount>::value_type::first);
  return found == units.end() ? 0 : found->second;
}

Duration ReadDuration(const Value& value, decltype(ParseDuration)* parse) {
  std::string cause;
  if (const auto duration = parse(value.Text(), cause)) return *duration;
  throw BadValue{cause};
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

}  // namespace

std::string AsText(const Value& value) {
  std::string text = value.Text();
  if (Trim(text).empty()) throw BadValue{"is empty"};
  if (HasControl(text)) throw BadValue{"holds a line break or another control character"};
  return text;
}

std::string AsPath(const Value& value) {
  const std::string path = AsText(value);
  if (path.starts_with("~/")) throw BadValue{"~ is not expanded; write ${HOME}"};
  return path.starts_with('/') ? path : value.reading->directory + "/" + path;
}

bool AsBool(const Value& value) {
  const std::string text = Lower(Trim(value.Text()));
  if (text == "true" || text == "on" || text == "yes") return true;
  if (IsOff(text) || text == "no") return false;
  throw BadValue{Quoted(text) + " is neither true nor false"};
}

int64_t AsInteger(const Value& value, int64_t min, int64_t max) {
  const std::string text(Trim(value.Text()));
  const char* last = text.data() + text.size();
  int64_t number = 0;
  const auto [end, error] = std::from_chars(text.data() + text.starts_with('+'), last, number);
  if (error != std::errc() || end != last || number < min || number > max) {
    throw BadValue{fmt::format("{} is not a whole number from {} to {}", Quoted(text), min, max)};
  }
  return number;
}

size_t AsSize(const Value& value) {
  static constexpr Units<8> kUnits{{{"", 1},
                                    {"b", 1},
                                    {"kb", 1'000},
                                    {"mb", 1'000'000},
                                    {"gb", 1'000'000'000},
                                    {"kib", 1 << 10},
                                    {"mib", 1 << 20},
                                    {"gib", 1 << 30}}};
  const Quantity quantity(value);
  const int64_t factor = Factor(kUnits, quantity.unit);
  const bool splits_a_byte = factor == 1 && quantity.number.find('.') != std::string::npos;
  const auto size = factor == 0 ? std::nullopt : quantity.Times(factor, int64_t{1} << 40);
  if (size.value_or(0) == 0 || splits_a_byte) {
    throw BadValue{Quoted(quantity.text) + " is not a size from 1B to 1024GiB, such as 64KiB"};
  }
  return *size;
}

double AsPercent(const Value& value) {
  constexpr int64_t kWhole = 1'000'000;
  const Quantity quantity(value);
  if (IsOff(quantity.text)) return 0;
  const auto parts = quantity.Times(kWhole / 100, kWhole);
  if (!parts || quantity.unit != "%") {
    throw BadValue{Quoted(quantity.text) + " is not a percentage from 0% to 100%"};
  }
  return static_cast<double>(*parts) / kWhole;
}

double AsRate(const Value& value) {
  static constexpr Units<6> kSeconds{
      {{"", 1}, {"/s", 1}, {"/sec", 1}, {"/m", 60}, {"/min", 60}, {"/h", 3600}}};
  constexpr int64_t kScale = 1000;
  const Quantity quantity(value);
  const int64_t seconds = Factor(kSeconds, quantity.unit);
  const int64_t count = quantity.Times(kScale, 1'000'000'000 * kScale).value_or(0);
  if (seconds == 0 || count == 0) {
    throw BadValue{Quoted(quantity.text) + " is not a rate such as 100/s or 600/m, or off"};
  }
  return static_cast<double>(count) / static_cast<double>(kScale * seconds);
}

Duration AsTimeout(const Value& value) { return ReadDuration(value, ParseTimeout); }

Duration AsFiniteTimeout(const Value& value) {
  const Duration timeout = ReadDuration(value, ParseDuration);
  if (timeout == kOff || timeout < std::chrono::milliseconds(1)) {
    throw BadValue{"must be at least 1ms, and cannot be off"};
  }
  return timeout;
}

Duration AsDelay(const Value& value) {
  const Duration delay = ReadDuration(value, ParseDuration);
  return delay == kOff ? Duration{} : delay;
}

BytePattern AsPattern(const Value& value) {
  BytePattern pattern;
  if (value.is_map()) {
    Section section(value, "");
    const bool good = section.Require("hex", pattern, AsHex, "text with { } needs quotes");
    section.Finish();
    if (good) return pattern;
    // The fault is reported under `hex`; this keeps the outer key from repeating it.
    value.reading->faulty_keys.insert(value.path);
    throw BadValue{};
  }
  pattern.bytes = AsLiteralBytes(value);
  pattern.any.resize(pattern.bytes.size());
  return pattern;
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

size_t AsChoice(const Value& value, std::span<const std::string_view> choices) {
  const std::string text = value.Text();
  const auto found = std::ranges::find(choices, IsOff(text) ? "off" : Lower(Trim(text)));
  if (found == choices.end()) {
    throw BadValue{fmt::format("unknown value {}; {}", Quoted(text), Suggest(text, choices))};
  }
  return found - choices.begin();
}

}  // namespace idlegate::config
