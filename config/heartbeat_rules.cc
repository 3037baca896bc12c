// The rules of `heartbeat` and `goodbye` that hold for every protocol.
#include <fmt/core.h>

#include <algorithm>

#include "config/duration.h"
#include "config/listener.h"
#include "config/regex.h"
#include "config/text.h"

namespace idlegate::config {
namespace {

constexpr std::string_view kForwards = "the gateway sends no ping with forward: true";

size_t CountWildcards(const BytePattern& pattern, Match match) {
  if (match != Match::kPattern) return 0;
  return std::ranges::count_if(pattern.bytes, [](char c) { return c == '*' || c == '?'; });
}

void CheckFrame(const BytePattern& frame, Match match, const ListenerConfig& listener) {
  if (IsRegex(match)) return;
  if (listener.protocol->measure_heartbeat(frame, match, listener) > HeartbeatConfig::kMaxFrame) {
    throw BadValue{"is too long: a frame over 256 bytes is always data"};
  }
  if (match == Match::kPrefix && frame.bytes.empty()) {
    throw BadValue{"is empty, so with match: prefix every frame would be a heartbeat"};
  }
  if (match == Match::kPattern && !listener.heartbeat.forward && !frame.bytes.empty() &&
      frame.bytes.find_first_not_of('*') == kNone) {
    throw BadValue{"matches anything, so every frame would be a heartbeat and be removed"};
  }
}

// Refuses a regex that was written as if it were the frame itself.
void CheckRegex(std::string_view regex, Match match, const ListenerConfig& listener) {
  if (!listener.protocol->default_ping.empty() &&
      (regex.ends_with("\\n") || regex.ends_with('\n'))) {
    throw BadValue{"holds the line's delimiter; leave it out, as the line is matched without it"};
  }
  if (match != Match::kJson) return;
  if (regex.starts_with('[')) throw BadValue{"is a regex, so write \\[ and \\] for brackets"};
  if (regex.find("\": ") != kNone || regex.find(", \"") != kNone) {
    throw BadValue{"has white space between tokens, which match: json removes from each frame"};
  }
}

void CheckPattern(const BytePattern& it, Match match, const ListenerConfig& listener) {
  IsRegex(match) ? CheckRegex(it.bytes, match, listener) : CheckFrame(it, match, listener);
}

void CheckBetweenFrames(const Section& section, const std::vector<std::string>& entries) {
  const auto is_long = [](const std::string& bytes) { return bytes.size() > 16; };
  if (entries.size() > 8 || std::ranges::any_of(entries, is_long)) {
    section.Report("between_frames", "takes at most 8 entries of at most 16 bytes");
  }
  for (const Value& item : section.At("between_frames").Items()) {
    const std::string& text = item.node->text;
    if (text.size() == 2 && text.find_first_not_of("0123456789ABCDEF") == kNone) {
      item.Report(fmt::format("would be taken as two characters; write {{hex: \"{}\"}}", text));
    }
  }
}

// Leaves only frames that the protocol can carry, so that the later checks can rely on them.
void SettleFrames(const Section& section, ListenerConfig& listener) {
  const auto settle = [&](auto key, std::optional<BytePattern>& frame, std::string_view usual,
                          auto check) {
    section.CheckValue(key, [&] { check(*frame, listener.heartbeat.match, listener); });
    if (section.IsFaulty(key)) frame.reset();
    if (!section.Has(key) && !usual.empty() && !listener.heartbeat.has_rules())
      frame = Literal(usual);
  };
  if (section.IsOff("ping")) {
    section.Report("ping", "cannot be off; interval: off stops the gateway's own pings");
  }
  listener.heartbeat.pong_off = section.IsOff("pong");
  settle("ping", listener.heartbeat.ping, listener.protocol->default_ping, CheckPattern);
  settle("pong", listener.heartbeat.pong, listener.protocol->default_pong, CheckFrame);
}

// The gateway builds each pong from the ping that it answers.
void CheckAnswer(const BytePattern& ping, const BytePattern& pong, Match match) {
  if (!IsRegex(match)) {
    if (CountWildcards(pong, match) > CountWildcards(ping, match)) {
      throw BadValue{"has more wildcards than the ping, from which they are filled in order"};
    }
    if (!HasAnyByte(pong, ping.bytes.size(), SIZE_MAX)) return;
    throw BadValue{"has a ?? past the end of the ping, from which it is copied"};
  }
  if (HasAnyByte(pong, 0, SIZE_MAX)) throw BadValue{"takes $1 to $9 with a regex, not ??"};
  const size_t groups = Regex::CountGroups(ping.bytes);
  for (const auto& part : ReadTemplate(pong.bytes)) {
    if (part.group > groups && part.group != TemplatePart::kNow) {
      throw BadValue{
          fmt::format("has ${}, but the ping has no such group; $$ is a plain $", part.group)};
    }
  }
}

void CheckRules(const Section& section, const ListenerConfig& listener) {
  const HeartbeatConfig& heartbeat = listener.heartbeat;
  const std::vector<Value> items = section.At("rules").Items();
  if (heartbeat.rules.size() > 32) return section.Report("rules", "holds more than 32 rules");
  for (size_t i = 0; i < items.size() && items.size() == heartbeat.rules.size(); ++i) {
    const HeartbeatRule& rule = heartbeat.rules[i];
    const Section map(items[i], "");
    if (rule.ping) map.CheckValue("ping", [&] { CheckPattern(*rule.ping, rule.match, listener); });
    if (rule.data && (!rule.ping || !rule.pong || listener.relayed() || !listener.whole_frames)) {
      map.Report("data", "needs a ping, a pong, whole_frames: true and no upstream");
    }
    if (!rule.pong) continue;
    map.CheckValue("pong", [&] {
      (rule.ping ? CheckFrame : CheckPattern)(*rule.pong, rule.match, listener);
      if (rule.ping) CheckAnswer(*rule.ping, *rule.pong, rule.match);
    });
  }
  CheckBetweenFrames(section, heartbeat.between_frames);
}

// Empty if the gateway can send pings of its own.
std::string_view WhyCannotPing(const ListenerConfig& listener, bool lacks_ping) {
  const HeartbeatConfig& heartbeat = listener.heartbeat;
  // A ping frame does not disturb heartbeats that are messages.
  const bool beside_rules = listener.protocol->has_control_pings && heartbeat.has_rules();
  if (heartbeat.forward && !beside_rules) return kForwards;
  if (heartbeat.pong_off) return "the gateway sends no ping with pong: off";
  if (listener.protocol->has_control_pings) return {};
  if (lacks_ping) return "needs a ping and a pong to send";
  if (IsRegex(heartbeat.match)) return "the gateway cannot send a ping that is a regex";
  if (heartbeat.ping && CountWildcards(*heartbeat.ping, heartbeat.match) != 0) {
    return "the gateway cannot send a ping that has * or ? in it";
  }
  return {};
}

void SettleHeartbeatMap(const Section& section, ListenerConfig& listener) {
  const ProtocolDescription& protocol = *listener.protocol;
  HeartbeatConfig& heartbeat = listener.heartbeat;
  if (heartbeat.forward) section.Refuse("upstream_interval", kForwards);
  if (!protocol.takes_heartbeats) return protocol.check_heartbeat(section, listener);
  const Duration timeout = listener.timeouts.heartbeat;
  SettleFrames(section, listener);
  if (heartbeat.ping && heartbeat.pong && (!heartbeat.forward || IsRegex(heartbeat.match))) {
    try {
      CheckAnswer(*heartbeat.ping, *heartbeat.pong, heartbeat.match);
    } catch (const BadValue& bad) {
      section.Report("pong", bad.cause);
    }
  }
  if (IsRegex(heartbeat.match) && !section.Has("ping"))
    section.Refuse("pong", "needs a ping, whose groups fill it in");
  CheckRules(section, listener);
  const bool lacks_ping = !section.Has("ping") && !heartbeat.ping && &protocol != &kUnknownProtocol;
  if (const std::string_view cause = WhyCannotPing(listener, lacks_ping); !cause.empty()) {
    // With rules, the upstream is passed the client's own pings.
    heartbeat.has_rules() ? section.Refuse("interval", cause) : RefuseIntervals(section, cause);
  } else if (protocol.has_control_pings && !section.Has("interval")) {
    heartbeat.interval_is_derived = true;
    if (timeout != kOff) heartbeat.interval = timeout / 3;
  }
  protocol.check_heartbeat(section, listener);
  if (lacks_ping && !section.IsOn("pong") && heartbeat.match != Match::kExact) {
    section.Report("match", "has no use without a ping or a pong");
  }
  if (heartbeat.interval != kOff && heartbeat.interval >= timeout) {
    section.Report("interval",
                   "must be shorter than timeouts.heartbeat, which is " + FormatDuration(timeout));
  }
}

}  // namespace

bool HasAnyByte(const BytePattern& pattern, size_t from, size_t to) {
  for (size_t i = from; i < std::min(to, pattern.any.size()); ++i) {
    if (pattern.any[i]) return true;
  }
  return false;
}

void RefuseIntervals(const Section& section, std::string_view cause) {
  for (const auto* key : {"interval", "upstream_interval"}) section.Refuse(key, cause);
}

void SettleHeartbeat(const Section& section, ListenerConfig& listener) {
  const ProtocolDescription& protocol = *listener.protocol;
  // A line such as PING may be the backend's own, so it is removed only at the user's word.
  if (!protocol.default_ping.empty() && section.Has("upstream") &&
      section.At("heartbeat").is_null()) {
    section.Report(
        "heartbeat",
        fmt::format("missing; write heartbeat: off to relay every line, or heartbeat: {{ping: {}, "
                    "pong: {}}} for the gateway to answer and remove those lines",
                    protocol.default_ping, protocol.default_pong));
  }
  if (protocol.has_control_pings && section.IsOff("heartbeat")) {
    section.Report("heartbeat",
                   fmt::format("cannot be off on {}; {{interval: off}} stops the gateway's own "
                               "pings, and {{forward: true}} relays the peers'",
                               protocol.name));
  }
  if (protocol.has_own_heartbeats && section.IsOff("heartbeat")) {
    section.Report("heartbeat", fmt::format("cannot be off on {}, whose heartbeats are built in",
                                            protocol.name));
  }
  section.Within("heartbeat", [&](const Section& map) { SettleHeartbeatMap(map, listener); });
}

void CheckGoodbye(const Section& section, const ListenerConfig& listener) {
  constexpr std::string_view kPlaceholder = "{reason}";
  const ProtocolDescription& protocol = *listener.protocol;
  section.CheckValue("goodbye", [&] {
    if (!protocol.takes_goodbye) throw BadValue{NoUseUnless(false, protocol)};
    if (protocol.forwards_unparsed && listener.heartbeat.forward && !listener.reconnect &&
        !listener.heartbeat.has_rules()) {
      throw BadValue{"cannot be sent with heartbeat.forward: the upstream's frames are not parsed"};
    }
    if (listener.goodbye->size() > 1024) throw BadValue{"is longer than 1KiB"};
    // It must still make a frame with the shortest and with the longest reason filled in.
    for (const auto* reason : {"shed", "upstream_unreachable"}) {
      std::string text = *listener.goodbye;
      for (size_t at = 0; (at = text.find(kPlaceholder, at)) != kNone;) {
        text.replace(at, kPlaceholder.size(), reason);
      }
      if (!listener.whole_frames) protocol.check_goodbye(text, listener);
    }
  });
}

}  // namespace idlegate::config
