#include "server/protocol/heartbeat_matcher.h"

#include <algorithm>
#include <vector>

namespace idlegate {
namespace {

// A configured ping or pong, read as `heartbeat.match` says: exact, a prefix or with wildcards.
class Pattern {
 public:
  Pattern(const BytePattern& pattern, Match match) : pattern_(pattern), match_(match) {}

  [[nodiscard]] size_t size() const { return pattern_.bytes.size(); }
  [[nodiscard]] bool IsStar(size_t at) const { return IsWildcard(at, '*'); }
  [[nodiscard]] bool IsQuestionMark(size_t at) const { return IsWildcard(at, '?'); }
  [[nodiscard]] bool Accepts(size_t at, char byte) const {
    return pattern_.bytes[at] == byte || pattern_.any[at] || IsQuestionMark(at);
  }

  [[nodiscard]] bool CouldBegin(std::string_view start) const {
    for (size_t at = 0; at < start.size(); ++at) {
      if (at == size()) return match_ == Match::kPrefix;
      if (IsStar(at)) return true;
      if (!Accepts(at, start[at])) return false;
    }
    return true;
  }

  // If `starts` is given, it receives the offset in `body` of each element of the pattern.
  bool Matches(std::string_view body, size_t* starts = nullptr) const {
    if (match_ == Match::kPrefix) body = body.substr(0, size());
    size_t at = 0;
    size_t taken = 0;
    size_t after_star = 0;  // Backtracking only ever needs to lengthen the latest star's match.
    size_t star_end = 0;
    while (at < size() || taken < body.size()) {
      if (starts != nullptr) starts[at] = taken;
      if (at < size() && IsStar(at)) {
        after_star = ++at;
        star_end = taken;
      } else if (at < size() && taken < body.size() && Accepts(at, body[taken])) {
        ++at;
        ++taken;
      } else if (after_star != 0 && star_end < body.size()) {
        at = after_star;
        taken = ++star_end;
      } else {
        return false;
      }
    }
    if (starts != nullptr) starts[at] = taken;
    return true;
  }

  // What each `?` and `*` matched.
  [[nodiscard]] std::vector<std::string_view> Captures(std::string_view body) const {
    std::vector<size_t> starts(size() + 1);
    std::vector<std::string_view> captures;
    if (!Matches(body, starts.data())) return captures;
    for (size_t at = 0; at < size(); ++at) {
      if (IsStar(at) || IsQuestionMark(at)) {
        captures.push_back(body.substr(starts[at], starts[at + 1] - starts[at]));
      }
    }
    return captures;
  }

  // Each `??` is copied from its place in `source`, and each wildcard takes the next capture.
  void Fill(std::string_view source, std::span<const std::string_view> captures,
            std::string& out) const {
    for (size_t at = 0; at < size(); ++at) {
      if (pattern_.any[at]) {
        out += at < source.size() ? source[at] : '\0';
      } else if (!IsStar(at) && !IsQuestionMark(at)) {
        out += pattern_.bytes[at];
      } else if (!captures.empty()) {
        out += captures.front();
        captures = captures.subspan(1);
      } else if (IsQuestionMark(at)) {
        out += '0';
      }
    }
  }

 private:
  [[nodiscard]] bool IsWildcard(size_t at, char wildcard) const {
    return match_ == Match::kPattern && pattern_.bytes[at] == wildcard;
  }

  const BytePattern& pattern_;
  Match match_;
};

}  // namespace

HeartbeatMatcher::HeartbeatMatcher(const HeartbeatConfig& config) : config_(config) {
  first_bytes_.set();
  for (size_t value = 0; value < first_bytes_.size(); ++value) {
    const auto byte = static_cast<char>(value);
    first_bytes_[value] = CouldBegin({&byte, 1});
  }
}

bool HeartbeatMatcher::CouldBegin(std::string_view start) const {
  const auto could_be = [&](const std::optional<BytePattern>& pattern) {
    return pattern && Pattern(*pattern, config_.match).CouldBegin(start);
  };
  return !RulesOut(start) && (could_be(config_.ping) || could_be(config_.pong));
}

Piece::Kind HeartbeatMatcher::Compare(std::string_view body) const {
  const auto is = [&](const std::optional<BytePattern>& pattern) {
    return pattern && Pattern(*pattern, config_.match).Matches(body);
  };
  if (is(config_.ping)) return is(config_.pong) ? Piece::Kind::kPingOrPong : Piece::Kind::kPing;
  return is(config_.pong) ? Piece::Kind::kPong : Piece::Kind::kData;
}

void HeartbeatMatcher::AppendPing(std::string& out) const {
  Pattern(*config_.ping, config_.match).Fill({}, {}, out);
}

bool HeartbeatMatcher::AppendPong(std::string_view ping, std::string& out) const {
  if (config_.pong_off || !config_.ping || !config_.pong) return false;
  const Pattern ping_pattern(*config_.ping, config_.match);
  std::vector<std::string_view> captures;
  if (config_.match == Match::kPattern) captures = ping_pattern.Captures(ping);
  Pattern(*config_.pong, config_.match).Fill(ping, captures, out);
  if (config_.match == Match::kPrefix)
    out += ping.substr(std::min(ping_pattern.size(), ping.size()));
  return true;
}

}  // namespace idlegate
