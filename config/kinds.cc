// The kinds of value that hold text, a word, a number or a duration.
#include "config/kinds.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <utility>

#include "config/config.h"
#include "config/duration.h"
#include "config/text.h"

namespace idlegate::config {
namespace {

constexpr int64_t kMaxWorkers = 256;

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

std::string AsStateDirectory(const Value& value) {
  const std::string word = Lower(Trim(value.Text()));
  if (word == "true" || word == "on" || word == "yes" || word == "no") {
    throw BadValue{"takes a directory, such as /var/lib/idlegate, or off"};
  }
  return AsPath(value);
}

std::string AsSecret(const Value& value) {
  std::string secret = AsText(value);
  // `token: off` would otherwise guard the API with the word "off".
  if (IsOff(secret)) throw BadValue{"cannot be off; leave the key out to have none"};
  if (Trim(secret).size() != secret.size()) throw BadValue{"starts or ends with a space"};
  return secret;
}

// By the Standard Webhooks convention, this prefix marks a key in base64.
std::string AsSigningKey(const Value& value) {
  constexpr std::string_view kPrefix = "whsec_";
  std::string secret = AsSecret(value);
  if (!secret.starts_with(kPrefix)) return secret;
  const std::string digits =
      secret.substr(0, secret.find_last_not_of('=') + 1).substr(kPrefix.size());
  if (!IsWord(digits, "+/") || digits.size() % 4 == 1) {
    throw BadValue{"what follows whsec_ is not base64"};
  }
  return secret;
}

std::string ShowSecret(const std::string& secret) { return secret.empty() ? "" : "\"***\""; }

std::string AsNamespace(const Value& value) {
  return value.Text().empty() || value.IsOff() ? "" : TextUpTo(64).read(value);
}

std::string AsAlpnName(const Value& value) {
  std::string name = TextUpTo(255).read(value);
  if (name.find(',') != kNone) throw BadValue{"is not one name; a list is written [a, b]"};
  return name;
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

// A whole number that is kept as `base` less than it is written.
template <typename T>
Kind<T> WholeNumber(int64_t min, int64_t max, int64_t base = 0) {
  return {[=](const Value& value) { return AsInteger(value, min, max) - base; },
          [=](T number) { return std::to_string(number + base); },
          fmt::format(R"({{"type": "integer", "minimum": {}, "maximum": {}}})", min, max),
          [=](T it) {
            return std::cmp_less_equal(min - base, it) && std::cmp_less_equal(it, max - base);
          }};
}

std::optional<size_t> AsWorkerCount(const Value& value) {
  if (Lower(Trim(value.Text())) == "auto") return std::nullopt;
  return AsInteger(value, 1, kMaxWorkers);
}

size_t AsLengthSize(const Value& value) {
  return Lower(Trim(value.Text())) == "varint" ? LengthConfig::kVarint : AsInteger(value, 1, 8);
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

size_t AsLogSize(const Value& value) {
  const size_t size = AsSize(value);
  if (size < size_t{8} << 20) throw BadValue{"must be at least 8MiB"};
  return size;
}

std::string ShowSize(size_t size) {
  for (const auto* unit : {"B", "KiB", "MiB"}) {
    if (size % 1024 != 0) return fmt::format("{}{}", size, unit);
    size /= 1024;
  }
  return fmt::format("{}GiB", size);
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

std::string ShowRate(double per_second) {
  const bool whole = per_second == std::floor(per_second);
  return whole ? fmt::format("{}/s", per_second) : fmt::format("{:.12g}/m", per_second * 60);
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

std::string DurationSchema(bool may_be_zero) {
  return PatternSchema(
      fmt::format(R"(^{}((\d+|\d*\.\d+) *(d|days?|h|hrs?|hours?|m|mins?|minutes?|s|secs?|seconds?)"
                  R"(|(m|u)(s|sec)|(milli|micro)seconds?) *)+$)",
                  may_be_zero ? "" : "(?=.*[1-9])"));
}

Kind<std::vector<EventType>> EventTypeList() { return ListOf(Word<EventType>(), 1); }

EventTypes AsEventTypes(const Value& value) {
  EventTypes types;
  if (value.node->kind == YamlNode::Kind::kScalar && Lower(Trim(value.Text())) == "all") {
    return types;
  }
  const std::vector<EventType> listed = EventTypeList().read(value);
  for (size_t index = 0; index < kEnumNames<EventType>.size(); ++index) {
    const auto type = static_cast<EventType>(index);
    if (type != EventType::kGap && std::ranges::count(listed, type) == 0) types.Remove(type);
  }
  return types;
}

std::string ShowEventTypes(EventTypes types) {
  if (types == EventTypes{}) return "all";
  std::vector<EventType> listed;
  for (size_t index = 0; index < kEnumNames<EventType>.size(); ++index) {
    if (const auto type = static_cast<EventType>(index); types.Has(type)) listed.push_back(type);
  }
  return EventTypeList().show(listed);
}

}  // namespace

std::string PatternSchema(std::string_view regex) {
  return fmt::format(R"({{"type": "string", "pattern": {}}})", Escaped(regex));
}

std::string ListSchema(const std::string& item, size_t min_size) {
  return fmt::format(R"({{"type": "array", "minItems": {}, "items": {{"anyOf": [{}, {}]}}}}, {})",
                     min_size, item, kVariableSchema, item);
}

std::string ShowText(std::string text) {
  for (size_t at = 0; (at = text.find("${", at)) != kNone; at += 3) text.insert(at, "$");
  const bool plain = IsWord(text, "_./-") && text[0] != '-' && Lower(text) != "null";
  return plain || text.empty() ? text : Escaped(text);
}

Kind<std::string> TextUpTo(size_t max_size) {
  const auto read = [=](const Value& value) {
    std::string text = AsText(value);
    if (text.size() > max_size) throw BadValue{fmt::format("is longer than {} bytes", max_size)};
    return text;
  };
  return {read, ShowText, kTextSchema};
}

Kind<size_t> Count(int64_t min, int64_t max) { return WholeNumber<size_t>(min, max); }
Kind<int64_t> Integer(int64_t min, int64_t max) { return WholeNumber<int64_t>(min, max); }
Kind<size_t> Ordinal(int64_t max) { return WholeNumber<size_t>(1, max, 1); }

Kind<size_t> OneOf(const std::vector<std::string_view>& words, std::string_view alias,
                   size_t aliased) {
  const auto read = [=](const Value& value) -> size_t {
    const std::string text = value.Text();
    if (!alias.empty() && Lower(text) == alias) return aliased;
    const auto found = std::ranges::find(words, IsOff(text) ? "off" : Lower(Trim(text)));
    if (found == words.end()) {
      throw BadValue{fmt::format("unknown value {}; {}", Quoted(text), Suggest(text, words))};
    }
    return found - words.begin();
  };
  std::string listed;
  for (const std::string_view word : words) {
    listed += (listed.empty() ? "" : ", ") + Escaped(word) + (word == "off" ? ", false" : "");
  }
  std::string schema = fmt::format(R"({{"enum": [{}]}})", listed);
  if (!alias.empty()) schema += fmt::format(R"(, {{"const": "{}"}})", alias);
  return {read, [=](size_t index) { return std::string(words[index]); }, schema};
}

Kind<bool> Either(std::string_view first, std::string_view second, std::string_view if_true) {
  const Kind<size_t> index = OneOf({first, second});
  const size_t truth = if_true == first ? 0 : 1;
  return {[=](const Value& value) { return index.read(value) == truth; },
          [=](bool it) { return index.show(it ? truth : 1 - truth); }, index.schema};
}

const Kind<std::string> kText{AsText, ShowText, kTextSchema};
const Kind<std::string> kSecret{AsSecret, ShowSecret, kTextSchema};
const Kind<std::string> kSigningKey{AsSigningKey, ShowSecret, kTextSchema};
const Kind<std::string> kNamespace{AsNamespace, ShowText, R"({"type": "string", "maxLength": 64})"};
const Kind<std::string> kAlpnName{AsAlpnName, ShowText, kTextSchema};
const Kind<std::string> kPath{AsPath, ShowText, kTextSchema};
const Kind<std::string> kStateDirectory{AsStateDirectory, ShowText, kTextSchema};

const Kind<bool> kBool{AsBool, [](bool it) { return it ? "true" : "false"; },
                       R"({"enum": [true, false, "on", "off", "yes", "no"]})"};
const Kind<size_t> kByteSize{
    AsSize, ShowSize,
    R"({"type": "integer", "minimum": 1}, )" + PatternSchema(R"(^\d+(\.\d+)? ?(B|kB|[KMG]i?B)$)")};
const Kind<size_t> kLogSize{AsLogSize, ShowSize, kByteSize.schema};
const Kind<std::optional<size_t>> kWorkerCount{
    AsWorkerCount, [](const auto& count) { return count ? std::to_string(*count) : "auto"; },
    Count(1, kMaxWorkers).schema + R"(, {"const": "auto"})"};
const Kind<size_t> kLengthSize{
    AsLengthSize,
    [](size_t size) { return size == LengthConfig::kVarint ? "varint" : std::to_string(size); },
    Count(1, 8).schema + R"(, {"const": "varint"})",
    [](size_t size) { return (size >= 1 && size <= 8) || size == LengthConfig::kVarint; }};
const Kind<double> kPercent{AsPercent, [](double it) { return fmt::format("{:.7g}%", it * 100); },
                            PatternSchema(R"(^(100|\d{1,2}(\.\d+)?) ?%$)") + ", " + kOffSchema,
                            [](double it) { return it >= 0 && it <= 1; }};
const Kind<double> kRate{AsRate, ShowRate,
                         R"({"type": "number", "exclusiveMinimum": 0, "maximum": 1000000000}, )" +
                             PatternSchema(R"(^\d+(\.\d+)? ?/ ?(s|sec|m|min|h)$)"),
                         [](double it) { return it > 0 && it <= 1e9; }};

const Kind<Duration> kTimeout{AsTimeout, FormatDuration, DurationSchema(false) + ", " + kOffSchema};
const Kind<Duration> kFiniteTimeout{AsFiniteTimeout, FormatDuration, DurationSchema(false)};
const Kind<Duration> kDelay{AsDelay, FormatDuration, DurationSchema(true) + ", " + kOffSchema};

const Kind<EventTypes> kEventTypes{AsEventTypes, ShowEventTypes,
                                   EventTypeList().schema + R"(, {"const": "all"})"};

}  // namespace idlegate::config
