#include "server/protocol/frame_pattern.h"

#include <fmt/chrono.h>
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <chrono>

namespace idlegate {
namespace {

// What a regex is matched against: with Match::kJson, a copy with no white space outside strings.
class Subject {
 public:
  Subject(std::string_view body, Match match) : text_(body) {
    const auto is_space = [](char c) { return c == ' ' || c == '\t' || c == '\r' || c == '\n'; };
    if (match != Match::kJson || body.size() > copy_.size() || std::ranges::none_of(body, is_space))
      return;
    size_t size = 0;
    bool in_string = false;
    bool escaped = false;
    for (const char c : body) {
      if (in_string || !is_space(c)) copy_[size++] = c;
      if (c == '"' && !escaped) in_string = !in_string;
      escaped = in_string && c == '\\' && !escaped;
    }
    text_ = {copy_.data(), size};
  }
  Subject(const Subject&) = delete;
  Subject& operator=(const Subject&) = delete;

  [[nodiscard]] std::string_view text() const { return text_; }

 private:
  std::array<char, HeartbeatConfig::kMaxFrame> copy_;
  std::string_view text_;
};

// RFC 3339, in UTC.
void AppendNow(std::string& out) {
  using namespace std::chrono;
  thread_local sys_seconds formatted_at;
  thread_local std::string formatted;
  const auto now = system_clock::now();
  if (const sys_seconds second = floor<seconds>(now); second != formatted_at) {
    formatted_at = second;
    formatted = fmt::format("{:%FT%T}.", fmt::gmtime(system_clock::to_time_t(second)));
  }
  const auto millis = (now - formatted_at) / 1ms;
  out += formatted;
  for (const int place : {100, 10, 1}) out += static_cast<char>('0' + millis / place % 10);
  out += 'Z';
}

}  // namespace

FramePattern::FramePattern(BytePattern pattern, Match match)
    : pattern_(std::move(pattern)), match_(match) {
  if (IsRegex(match)) regex_.emplace(pattern_.bytes, Regex::Extent::kWhole);
}

FramePattern FramePattern::Answer(const BytePattern& pong, Match match) {
  if (!IsRegex(match)) return {pong, match};
  std::vector<TemplatePart> parts = ReadTemplate(pong.bytes);
  std::string regex;
  for (const auto& [text, group] : parts) {
    for (const char byte : text) {
      // A space of the template may be one that Subject removes.
      regex += fmt::format("\\x{:02x}{}", static_cast<uint8_t>(byte),
                           match == Match::kJson && byte == ' ' ? "?" : "");
    }
    if (group != 0) regex += group == TemplatePart::kNow ? "[-+:.0-9TZ]+" : ".*";
  }
  FramePattern answer(config::Literal(regex), match);
  answer.template_ = std::move(parts);
  return answer;
}

bool FramePattern::Matches(std::string_view body) const {
  return regex_ ? regex_->Matches(Subject(body, match_).text()) : MatchesWildcards(body);
}

bool FramePattern::CouldBegin(std::string_view start) const {
  if (regex_) return regex_->CouldBegin(Subject(start, match_).text());
  for (size_t at = 0; at < start.size(); ++at) {
    if (at == size()) return match_ == Match::kPrefix;
    if (IsStar(at)) return true;
    if (!Accepts(at, start[at])) return false;
  }
  return true;
}

bool FramePattern::AppendAnswer(const FramePattern& ping, std::string_view body,
                                std::string& out) const {
  if (ping.regex_) {
    const Subject subject(body, match_);
    Regex::Groups groups;
    if (!ping.regex_->Matches(subject.text(), &groups)) return false;
    for (const auto& [text, group] : template_) {
      out += text;
      if (group == TemplatePart::kNow) AppendNow(out);
      if (group != 0 && group <= groups.size()) out += groups[group - 1];
    }
    return true;
  }
  if (!ping.MatchesWildcards(body)) return false;
  std::vector<std::string_view> captures;
  if (match_ == Match::kPattern) captures = ping.Captures(body);
  Fill(body, captures, out);
  if (match_ == Match::kPrefix) out += body.substr(std::min(ping.size(), body.size()));
  return true;
}

// If `starts` is given, it receives the offset in `body` of each element of the pattern.
bool FramePattern::MatchesWildcards(std::string_view body, size_t* starts) const {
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
std::vector<std::string_view> FramePattern::Captures(std::string_view body) const {
  std::vector<size_t> starts(size() + 1);
  std::vector<std::string_view> captures;
  if (!MatchesWildcards(body, starts.data())) return captures;
  for (size_t at = 0; at < size(); ++at) {
    if (IsStar(at) || IsQuestionMark(at)) {
      captures.push_back(body.substr(starts[at], starts[at + 1] - starts[at]));
    }
  }
  return captures;
}

// Each `??` is copied from its place in `source`, and each wildcard takes the next capture.
void FramePattern::Fill(std::string_view source, std::span<const std::string_view> captures,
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

}  // namespace idlegate
