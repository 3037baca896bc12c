#include "server/protocol/heartbeat_matcher.h"

#include <algorithm>

namespace idlegate {
namespace {

bool Includes(Pinger who, Side side) {
  return who == Pinger::kBoth || (who == Pinger::kClient) == (side == Side::kClient);
}

}  // namespace

bool HeartbeatMatcher::Rule::PingsFrom(Side side) const {
  return ping && !data && Includes(from, side);
}

bool HeartbeatMatcher::Rule::PongsFrom(Side side) const {
  return pong && !data && Includes(from, ping ? Other(side) : side);
}

HeartbeatMatcher::HeartbeatMatcher(const HeartbeatConfig& config) : crossing_(config.has_rules()) {
  const auto add = [this](const HeartbeatRule& given) {
    Rule& rule = rules_.emplace_back(Rule{.from = given.from, .data = given.data});
    if (given.ping) rule.ping.emplace(*given.ping, given.match);
    if (!given.pong) return;
    rule.pong = given.ping ? FramePattern::Answer(*given.pong, given.match)
                           : FramePattern(*given.pong, given.match);
  };
  if (config.ping || config.pong) add({config.ping, config.pong, config.match});
  std::ranges::for_each(config.rules, add);
  for (const Side from : kSides) {
    first_bytes_[from].set();
    for (size_t value = 0; value < first_bytes_[from].size(); ++value) {
      const auto byte = static_cast<char>(value);
      first_bytes_[from][value] = CouldBegin(from, {&byte, 1});
    }
  }
}

bool HeartbeatMatcher::CouldBegin(Side from, std::string_view start) const {
  return !RulesOut(from, start) && std::ranges::any_of(rules_, [&](const Rule& rule) {
    return (rule.PingsFrom(from) && rule.ping->CouldBegin(start)) ||
           (rule.PongsFrom(from) && rule.pong->CouldBegin(start));
  });
}

// With rules, a heartbeat crosses the gateway wherever its receiver could miss it: a ping that is
// all that makes a client speak or that gets no answer, and the answer to a ping that has crossed.
Piece HeartbeatMatcher::Compare(Side from, std::string_view body) const {
  const bool upstream = from == Side::kUpstream;
  for (const Rule& rule : rules_) {
    if (!rule.PingsFrom(from) || !rule.ping->Matches(body)) continue;
    // A template matches more than it gives, so it does not make a ping ambiguous.
    if (!crossing_ && rule.PongsFrom(from) && rule.pong->Matches(body)) {
      return {.kind = Piece::Kind::kPingOrPong};
    }
    return {.kind = Piece::Kind::kPing,
            .crosses = crossing_ && upstream && (rule.from == Pinger::kUpstream || !rule.pong)};
  }
  for (const Rule& rule : rules_) {
    if (!rule.PongsFrom(from) || !rule.pong->Matches(body)) continue;
    return {.kind = Piece::Kind::kPong, .crosses = crossing_ && (upstream || !rule.ping)};
  }
  return {.kind = Piece::Kind::kData};
}

void HeartbeatMatcher::AppendPing(std::string& out) const { rules_.front().ping->Append(out); }

bool HeartbeatMatcher::AppendPong(Side from, std::string_view ping, std::string& out) const {
  for (const Rule& rule : rules_) {
    if (!rule.PingsFrom(from) && !rule.data) continue;
    if (rule.pong ? rule.pong->AppendAnswer(*rule.ping, ping, out) : rule.ping->Matches(ping)) {
      return rule.pong.has_value();
    }
  }
  return false;
}

Piece FindBetweenFrames(const HeartbeatConfig& config, Side from, std::string_view input) {
  for (const std::string& bytes : config.between_frames) {
    if (input.starts_with(bytes)) {
      return {.kind = Piece::Kind::kPing,
              .role = Piece::Role::kFiller,
              .crosses = from == Side::kUpstream,
              .size = bytes.size()};
    }
    if (bytes.starts_with(input)) return {};
  }
  return {.kind = Piece::Kind::kData};
}

}  // namespace idlegate
