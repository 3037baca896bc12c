#include "config/duration.h"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "config/text.h"

namespace idlegate {
namespace {

using namespace std::chrono_literals;
using config::Quoted;

struct Unit {
  Duration length;
  std::array<std::string_view, 5> names;
};

constexpr std::array<Unit, 6> kUnits{{
    {24h, {"d", "day", "days"}},
    {1h, {"h", "hr", "hrs", "hour", "hours"}},
    {1min, {"m", "min", "mins", "minute", "minutes"}},
    {1s, {"s", "sec", "secs", "second", "seconds"}},
    {1ms, {"ms", "msec", "millisecond", "milliseconds"}},
    {1us, {"us", "usec", "microsecond", "microseconds"}},
}};

const Unit* FindUnit(std::string_view name) {
  if (name.empty()) return nullptr;
  for (const Unit& unit : kUnits) {
    if (std::ranges::find(unit.names, name) != unit.names.end()) return &unit;
  }
  return nullptr;
}

std::string Fraction(Duration amount, Duration unit, int digits) {
  std::string text = fmt::format("{}.{:0{}}", amount / unit, (amount % unit).count(), digits);
  text.erase(text.find_last_not_of('0') + 1);
  if (text.back() == '.') text.pop_back();
  return text;
}

}  // namespace

std::optional<Duration> ParseDuration(std::string_view text, std::string& cause) {
  const std::string lower = config::Lower(config::Trim(text));
  if (config::IsOff(lower)) return kOff;
  if (config::IsDecimal(lower) && lower.size() < 20) {
    cause = fmt::format("{0} has no unit; write {0}s for seconds, or use ms, m, h or d", lower);
    return std::nullopt;
  }

  Duration total{};
  Duration previous_unit = kOff;
  std::string_view rest = lower;
  do {
    const std::string_view number = config::TakeWhile(rest, "0123456789.");
    config::TakeWhile(rest, " ");
    const Unit* unit = FindUnit(config::TakeWhile(rest, config::kLetters));
    config::TakeWhile(rest, " ");
    if (!config::IsDecimal(number) || unit == nullptr || unit->length >= previous_unit) {
      cause = Quoted(text) + " is not a duration such as 500ms, 30s, 1.5m, 1h30m, 7d or off";
      return std::nullopt;
    }
    const auto part = config::Scale(number, unit->length.count(), (kMaxDuration - total).count());
    if (!part) {
      cause = fmt::format("{} is longer than {}", Quoted(text), FormatDuration(kMaxDuration));
      return std::nullopt;
    }
    total += Duration(*part);
    previous_unit = unit->length;
  } while (!rest.empty());
  return total;
}

std::optional<Duration> ParseTimeout(std::string_view text, std::string& cause) {
  const auto duration = config::Trim(text) == "0" ? Duration{} : ParseDuration(text, cause);
  if (duration && *duration < 1ms) {
    cause = "must be at least 1ms; write off for none";
    return std::nullopt;
  }
  return duration;
}

std::string FormatDuration(Duration duration) {
  if (duration == kOff) return "off";
  if (duration == 0s) return "0s";
  if (duration < 1s) return Fraction(duration, 1ms, 6) + "ms";
  std::string text;
  for (const Unit& unit : kUnits) {
    if (unit.length < 1min || duration < unit.length) continue;
    text += fmt::format("{}{}", duration / unit.length, unit.names[0]);
    duration %= unit.length;
  }
  return duration == 0s ? text : text + Fraction(duration, 1s, 9) + "s";
}

}  // namespace idlegate
