// A configured ping or pong, read as `heartbeat.match` says.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/heartbeat.h"
#include "config/regex.h"

namespace idlegate {

class FramePattern {
 public:
  FramePattern(BytePattern pattern, Match match);
  // The pong that answers a ping. With a regex it is a template, and matches what that can give.
  static FramePattern Answer(const BytePattern& pong, Match match);

  [[nodiscard]] bool Matches(std::string_view body) const;
  // Whether some match is `start` or begins with it.
  [[nodiscard]] bool CouldBegin(std::string_view start) const;
  // Writes the frame with nothing in its wildcards.
  void Append(std::string& out) const { Fill({}, {}, out); }
  // If `body` matches `ping`, writes this answer to it and returns true.
  bool AppendAnswer(const FramePattern& ping, std::string_view body, std::string& out) const;

 private:
  [[nodiscard]] size_t size() const { return pattern_.bytes.size(); }
  [[nodiscard]] bool IsWildcard(size_t at, char wildcard) const {
    return match_ == Match::kPattern && pattern_.bytes[at] == wildcard;
  }
  [[nodiscard]] bool IsStar(size_t at) const { return IsWildcard(at, '*'); }
  [[nodiscard]] bool IsQuestionMark(size_t at) const { return IsWildcard(at, '?'); }
  [[nodiscard]] bool Accepts(size_t at, char byte) const {
    return pattern_.bytes[at] == byte || pattern_.any[at] || IsQuestionMark(at);
  }
  bool MatchesWildcards(std::string_view body, size_t* starts = nullptr) const;
  [[nodiscard]] std::vector<std::string_view> Captures(std::string_view body) const;
  void Fill(std::string_view source, std::span<const std::string_view> captures,
            std::string& out) const;

  BytePattern pattern_;
  Match match_;
  std::optional<Regex> regex_;
  std::vector<TemplatePart> template_;
};

}  // namespace idlegate
