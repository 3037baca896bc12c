// What a listener takes for a heartbeat.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "config/kinds.h"
#include "config/names.h"

namespace idlegate {

// kJson is a regex on the frame without the white space between JSON's tokens.
enum class Match : uint8_t { kExact, kPrefix, kPattern, kRegex, kJson };
template <>
inline constexpr auto kEnumNames<Match> = EnumWords("exact", "prefix", "pattern", "regex", "json");

constexpr bool IsRegex(Match match) { return match == Match::kRegex || match == Match::kJson; }

enum class Pinger : uint8_t { kBoth, kClient, kUpstream };
template <>
inline constexpr auto kEnumNames<Pinger> = EnumWords("both", "client", "upstream");

// With a regex, a `pong` beside a `ping` is a template. A `pong` by itself is only recognised, and
// `from` then says who sends it.
struct HeartbeatRule {
  std::optional<BytePattern> ping;
  std::optional<BytePattern> pong;
  Match match = Match::kExact;
  Pinger from = Pinger::kBoth;
  bool data = false;  // The `ping` is a message, such as a login, that the server must answer.
  bool operator==(const HeartbeatRule&) const = default;
};

// A stretch of a pong's template: its `text`, and then a group of the ping, the time, or nothing.
struct TemplatePart {
  static constexpr size_t kNow = 10;

  std::string text;
  size_t group = 0;
};

// Reads $1 to $9, {now} and $$.
std::vector<TemplatePart> ReadTemplate(std::string_view pong);

// How an upstream's message announces a session's heartbeat deadline.
struct NegotiatedConfig {
  std::string regex;  // The deadline is the sum of its groups.
  Duration unit = std::chrono::seconds(1);
  bool operator==(const NegotiatedConfig&) const = default;
};

struct HeartbeatConfig {
  static constexpr size_t kMaxFrame = 256;

  // Whether anything describes heartbeats besides a `ping` and a `pong` of fixed form.
  [[nodiscard]] bool has_rules() const {
    return !rules.empty() || !between_frames.empty() || IsRegex(match);
  }

  Duration interval = kOff;
  // The interval was left to its default of a third of `timeouts.heartbeat`, and follows it.
  bool interval_is_derived = false;
  std::optional<BytePattern> ping;
  std::optional<BytePattern> pong;
  bool pong_off = false;  // Pings are swallowed unanswered, and the gateway sends none.
  Match match = Match::kExact;
  bool forward = false;
  Duration upstream_interval = kOff;
  std::vector<HeartbeatRule> rules;
  std::vector<std::string> between_frames;
  std::optional<NegotiatedConfig> negotiated;
  bool operator==(const HeartbeatConfig&) const = default;
};

}  // namespace idlegate

namespace idlegate::config {

extern const Kind<std::string> kRegex;
// A `ping`, or a `pong` that stands by itself, as `match` reads it.
Kind<BytePattern> FrameKind(Match match);
Kind<HeartbeatRule> RuleKind();

}  // namespace idlegate::config
