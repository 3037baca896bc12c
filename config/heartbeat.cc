// Reads `heartbeat` and `goodbye`, and checks that the protocol can carry what they ask for.
#include <fmt/core.h>

#include <algorithm>

#include "config/duration.h"
#include "config/listener.h"
#include "config/text.h"
#include "config/values.h"

namespace idlegate::config {
namespace {

using namespace std::chrono_literals;
using enum ProtocolKind;

constexpr Duration kMaxMqttKeepAlive = 65535s;

BytePattern Literal(const std::string& text) { return {text, std::vector<bool>(text.size())}; }

size_t CountWildcards(const BytePattern& pattern, Match match) {
  if (match != Match::kPattern) return 0;
  return std::ranges::count_if(pattern.bytes, [](char c) { return c == '*' || c == '?'; });
}

bool HasAnyByte(const BytePattern& pattern, size_t from, size_t to) {
  for (size_t i = from; i < std::min(to, pattern.any.size()); ++i) {
    if (pattern.any[i]) return true;
  }
  return false;
}

void CheckFitsOneLine(const std::string& text, const std::string& delimiter) {
  const bool fits = delimiter.empty()
                        ? text.find('\n') == std::string::npos && !text.ends_with('\r')
                        : (text + delimiter).find(delimiter) == text.size();
  if (!fits) throw BadValue{"holds the line's delimiter; leave it out, as the gateway adds it"};
}

size_t HeaderSize(const LengthConfig& length) { return length.offset + length.size; }

bool LengthIsOpen(const BytePattern& frame, const LengthConfig& length) {
  return HasAnyByte(frame, length.offset, HeaderSize(length));
}

// The size of the frame by its own length field, in which ?? counts as 00.
int64_t DeclaredSize(const BytePattern& frame, const LengthConfig& length) {
  std::string field = frame.bytes.substr(length.offset, length.size);
  if (!length.big_endian) std::ranges::reverse(field);
  int64_t value = 0;
  for (const unsigned char byte : field) value = std::min<int64_t>(value * 256 + byte, UINT32_MAX);
  return static_cast<int64_t>(HeaderSize(length)) + value + length.adjust;
}

int64_t MissingBytes(const BytePattern& frame, const LengthConfig& length) {
  return DeclaredSize(frame, length) - std::ssize(frame.bytes);
}

void CheckFieldCanState(size_t body_size, const LengthConfig& length) {
  const auto size = static_cast<int64_t>(body_size);
  if (size < length.adjust || size > LargestBody(length)) {
    throw BadValue{
        fmt::format("has {} bytes after the header, but the length field can state only {} to {}",
                    size, std::max<int64_t>(length.adjust, 0), LargestBody(length))};
  }
}

void CheckIsLengthFrame(const BytePattern& frame, const LengthConfig& length, Match match) {
  if (frame.bytes.size() < HeaderSize(length)) {
    throw BadValue{fmt::format("is a whole frame in hex, so it starts with the {}-byte header",
                               HeaderSize(length))};
  }
  const int64_t missing = MissingBytes(frame, length);
  if (!LengthIsOpen(frame, length) && (match == Match::kPrefix ? missing < 0 : missing != 0)) {
    throw BadValue{fmt::format("is a whole frame of {} bytes, but its length field makes it {}",
                               frame.bytes.size(), DeclaredSize(frame, length))};
  }
  if (match != Match::kPrefix) CheckFieldCanState(frame.bytes.size() - HeaderSize(length), length);
}

BytePattern AsHeartbeat(const Value& value, const ListenerConfig& listener) {
  BytePattern frame = AsPattern(value);
  const Match match = listener.heartbeat.match;
  size_t size = frame.bytes.size();
  if (listener.protocol == kLine) {
    CheckFitsOneLine(frame.bytes, listener.line_delimiter);
    size += listener.line_delimiter.empty() ? 2 : listener.line_delimiter.size();
  }
  if (listener.protocol == kLength) {
    CheckIsLengthFrame(frame, listener.length, match);
    size += std::max<int64_t>(MissingBytes(frame, listener.length), 0);
  }
  if (listener.protocol == kWebSocket && !IsUtf8(frame.bytes)) {
    throw BadValue{"is a text message on websocket, so it must be UTF-8"};
  }
  if (size > HeartbeatConfig::kMaxFrame) {
    throw BadValue{"is too long: a frame over 256 bytes is always data"};
  }
  if (match == Match::kPrefix && frame.bytes.empty()) {
    throw BadValue{"is empty, so with match: prefix every frame would be a heartbeat"};
  }
  if (match == Match::kPattern && !listener.heartbeat.forward && !frame.bytes.empty() &&
      frame.bytes.find_first_not_of('*') == kNone) {
    throw BadValue{"matches anything, so every frame would be a heartbeat and be removed"};
  }
  return frame;
}

void ReadFrames(Section& section, ListenerConfig& listener) {
  HeartbeatConfig& heartbeat = listener.heartbeat;
  section.Read("match", heartbeat.match, AsEnum<Match>);
  if (listener.protocol == kLength && heartbeat.match == Match::kPattern) {
    section.Report("match", "pattern is for text; in a length frame, ?? matches any byte");
  }
  heartbeat.pong_off = section.Has("pong") && !section.IsOn("pong");
  if (listener.protocol == kLine) {
    if (!section.Has("ping")) heartbeat.ping = Literal("PING");
    if (!section.Has("pong")) heartbeat.pong = Literal("PONG");
  } else if (!section.Has("ping") && !section.IsOn("pong") && heartbeat.match != Match::kExact &&
             listener.protocol != kUnknownProtocol) {
    section.Report("match", "has no use without a ping or a pong");
  }
  if (section.Has("ping") && !section.IsOn("ping")) {
    section.Report("ping", "cannot be off; interval: off stops the gateway's own pings");
  }
  const auto as_heartbeat = [&](const Value& value) { return AsHeartbeat(value, listener); };
  section.Read("ping", heartbeat.ping, as_heartbeat);
  section.ReadUnlessOff("pong", heartbeat.pong, as_heartbeat);
  if (listener.protocol == kLength && section.Has("ping") && !section.Has("pong") &&
      !heartbeat.forward) {
    section.Report("pong", "missing; give the answer to a ping, or off for none");
  }
}

bool AnswerKeepsItsLength(const ListenerConfig& listener) {
  const BytePattern& ping = *listener.heartbeat.ping;
  const BytePattern& pong = *listener.heartbeat.pong;
  const LengthConfig& length = listener.length;
  if (LengthIsOpen(pong, length)) return ping.bytes.size() == pong.bytes.size();
  if (listener.heartbeat.match != Match::kPrefix) return true;
  return !LengthIsOpen(ping, length) && MissingBytes(ping, length) == MissingBytes(pong, length);
}

// The gateway builds each pong from the ping that it answers.
void CheckAnswer(Section& section, const ListenerConfig& listener) {
  const HeartbeatConfig& heartbeat = listener.heartbeat;
  if (heartbeat.forward || !heartbeat.ping || !heartbeat.pong) return;
  if (CountWildcards(*heartbeat.pong, heartbeat.match) >
      CountWildcards(*heartbeat.ping, heartbeat.match)) {
    section.Report("pong", "has more wildcards than the ping, from which they are filled in order");
  }
  if (HasAnyByte(*heartbeat.pong, heartbeat.ping->bytes.size(), SIZE_MAX)) {
    section.Report("pong", "has a ?? past the end of the ping, from which it is copied");
  }
  if (listener.protocol == kLength && !AnswerKeepsItsLength(listener)) {
    section.Report("pong", "would get a wrong length field from the bytes copied from the ping");
  }
}

// Empty if the gateway can send pings of its own.
std::string_view WhyCannotPing(Section& section, const ListenerConfig& listener) {
  const HeartbeatConfig& heartbeat = listener.heartbeat;
  if (heartbeat.forward) return "the gateway sends no ping with forward: true";
  if (heartbeat.pong_off) return "the gateway sends no ping with pong: off";
  if (listener.protocol == kLength && !section.Has("ping"))
    return "needs a ping and a pong to send";
  if (listener.protocol == kWebSocket || !heartbeat.ping) return {};
  if (CountWildcards(*heartbeat.ping, heartbeat.match) != 0) {
    return "the gateway cannot send a ping that has * or ? in it";
  }
  if (listener.protocol == kLength && MissingBytes(*heartbeat.ping, listener.length) != 0) {
    return "the gateway cannot send a ping whose length field disagrees with its size";
  }
  return {};
}

void ReadIntervals(Section& section, ListenerConfig& listener) {
  HeartbeatConfig& heartbeat = listener.heartbeat;
  const Duration timeout = listener.timeouts.heartbeat;
  if (const std::string_view cause = WhyCannotPing(section, listener); !cause.empty()) {
    for (const auto* key : {"interval", "upstream_interval"}) section.Refuse(key, cause);
  } else if (listener.protocol == kWebSocket && !section.Has("interval")) {
    heartbeat.interval_is_derived = true;
    if (timeout != kOff) heartbeat.interval = timeout / 3;
  }
  section.Read("interval", heartbeat.interval, AsTimeout);
  if (heartbeat.interval != kOff && heartbeat.interval >= timeout) {
    section.Report("interval",
                   "must be shorter than timeouts.heartbeat, which is " + FormatDuration(timeout));
  }
}

void ReadHeartbeat(Section& section, ListenerConfig& listener) {
  HeartbeatConfig& heartbeat = listener.heartbeat;
  if (!listener.relayed()) {
    for (const auto* key : {"forward", "upstream_interval"}) section.Refuse(key, kNeedsUpstream);
  }
  if (listener.protocol == kRaw || listener.protocol == kMqtt) {
    const std::string cause = NoUseWith(listener.protocol);
    for (const auto* key : {"interval", "ping", "pong", "match", "forward"}) {
      section.Refuse(key, cause);
    }
    if (listener.protocol == kRaw) section.Refuse("upstream_interval", cause);
  } else {
    section.Read("forward", heartbeat.forward, AsBool);
    ReadFrames(section, listener);
    CheckAnswer(section, listener);
    ReadIntervals(section, listener);
  }
  const Duration& upstream = heartbeat.upstream_interval;
  section.Read("upstream_interval", heartbeat.upstream_interval, AsTimeout);
  if (listener.protocol == kMqtt && upstream != kOff &&
      (upstream % 1s != 0s || upstream > kMaxMqttKeepAlive)) {
    section.Report("upstream_interval", "an MQTT keep-alive is whole seconds, from 1s to 65535s");
  }
}

// The gateway fills in {reason}, and must still be able to frame the result.
void CheckGoodbyeFits(std::string text, std::string_view reason, const ListenerConfig& listener) {
  constexpr std::string_view kPlaceholder = "{reason}";
  for (size_t at = 0; (at = text.find(kPlaceholder, at)) != kNone;) {
    text.replace(at, kPlaceholder.size(), reason);
  }
  if (listener.protocol == kLine) CheckFitsOneLine(text, listener.line_delimiter);
  if (listener.protocol == kLength) CheckFieldCanState(text.size(), listener.length);
}

std::string AsGoodbye(const Value& value, const ListenerConfig& listener) {
  std::string text = AsBytes(value);
  if (listener.protocol == kRaw || listener.protocol == kMqtt) {
    throw BadValue{NoUseWith(listener.protocol)};
  }
  if ((listener.protocol == kLine || listener.protocol == kLength) && listener.heartbeat.forward) {
    throw BadValue{"cannot be sent with heartbeat.forward: the upstream's frames are not parsed"};
  }
  if (text.size() > HeartbeatConfig::kMaxFrame * 4) throw BadValue{"is longer than 1KiB"};
  // These are the shortest and the longest reason.
  for (const auto* reason : {"shed", "upstream_unreachable"})
    CheckGoodbyeFits(text, reason, listener);
  return text;
}

// A line such as PING may be the backend's own, so it is removed only at the user's word.
void RequireHeartbeatChoice(Section& section) {
  const std::optional<Value> given = section.Find("heartbeat");
  if (given && given->node->kind != YamlNode::Kind::kNull) return;
  section.Report("heartbeat",
                 "missing; write heartbeat: off to relay every line, or heartbeat: {ping: PING, "
                 "pong: PONG} for the gateway to answer and remove those lines");
}

}  // namespace

void ReadHeartbeatAndGoodbye(Section& section, ListenerConfig& listener) {
  if (listener.protocol == kLine && section.Has("upstream")) RequireHeartbeatChoice(section);
  if (!section.Has("heartbeat") || section.IsOn("heartbeat")) {
    section.Enter("heartbeat", "{interval: 10s}; the deadline is timeouts: {heartbeat: 30s}",
                  [&](Section& heartbeat) { ReadHeartbeat(heartbeat, listener); });
  } else if (listener.protocol == kWebSocket) {
    section.Report("heartbeat",
                   "cannot be off on websocket; {interval: off} stops the gateway's own pings, and "
                   "{forward: true} relays the peers'");
  }
  section.ReadUnlessOff("goodbye", listener.goodbye,
                        [&](const Value& value) { return AsGoodbye(value, listener); });
}

}  // namespace idlegate::config
