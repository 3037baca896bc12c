#include "config/heartbeat.h"

#include <fmt/core.h>

#include <stdexcept>

#include "config/regex.h"
#include "config/text.h"

namespace idlegate {

std::vector<TemplatePart> ReadTemplate(std::string_view pong) {
  constexpr std::string_view kNow = "{now}";
  std::vector<TemplatePart> parts(1);
  while (!pong.empty()) {
    const bool is_group = pong.size() > 1 && pong[0] == '$' && pong[1] >= '1' && pong[1] <= '9';
    if (is_group || pong.starts_with(kNow)) {
      parts.back().group = is_group ? pong[1] - '0' : TemplatePart::kNow;
      parts.emplace_back();
      pong.remove_prefix(is_group ? 2 : kNow.size());
    } else {
      parts.back().text += pong[0];
      pong.remove_prefix(pong.starts_with("$$") ? 2 : 1);
    }
  }
  return parts;
}

}  // namespace idlegate

namespace idlegate::config {
namespace {

std::string AsRegex(const Value& value) {
  constexpr size_t kLongest = 4096;
  if (value.node->kind == YamlNode::Kind::kList) {
    throw BadValue{"takes one value, not a list; text that starts with [ needs quotes"};
  }
  if (value.node->has_high_escape) {
    throw BadValue{R"(YAML reads \x80 to \xFF as two bytes each; put a regex in single quotes)"};
  }
  std::string pattern = value.Text();
  if (pattern.empty()) throw BadValue{"is empty"};
  if (pattern.size() > kLongest) throw BadValue{"is longer than 4KiB"};
  try {
    Regex::CountGroups(pattern);
  } catch (const std::runtime_error& error) {
    throw BadValue{error.what()};
  }
  return pattern;
}

// Single quotes keep its backslashes as they are.
std::string ShowRegex(const std::string& pattern) {
  if (pattern.empty() || HasControl(pattern) || pattern.find("${") != kNone ||
      pattern.find('\'') != kNone || !IsUtf8(pattern)) {
    return ShowText(pattern);
  }
  return "'" + pattern + "'";
}

Kind<BytePattern> PongKind(const HeartbeatRule& rule) {
  return rule.ping ? kBytePattern : FrameKind(rule.match);
}

HeartbeatRule AsRule(const Value& value) {
  const Section section(value, "{ping: PING, pong: PONG, from: client}");
  HeartbeatRule rule;
  const auto read = [&](std::string_view key, auto& member, const auto& kind) {
    if (section.Has(key)) section.At(key).Try([&](const Value& it) { member = kind.read(it); });
  };
  read("match", rule.match, Word<Match>());
  read("from", rule.from, Word<Pinger>());
  read("data", rule.data, kBool);
  read("ping", rule.ping, FrameKind(rule.match));
  if (section.IsOn("pong")) read("pong", rule.pong, PongKind(rule));
  section.CheckKeys(EnumWords("ping", "pong", "match", "from", "data"));
  if (!section.Has("ping") && !section.IsOn("pong")) throw BadValue{"needs a ping or a pong"};
  return rule;
}

std::string ShowRule(const HeartbeatRule& rule) {
  std::string text = "{";
  if (rule.ping) text += "ping: " + FrameKind(rule.match).show(*rule.ping) + ", ";
  if (rule.pong) text += "pong: " + PongKind(rule).show(*rule.pong) + ", ";
  if (rule.data) text += "data: true, ";
  return fmt::format("{}match: {}, from: {}}}", text, ConfigName(rule.match),
                     ConfigName(rule.from));
}

std::string RuleSchema() {
  return fmt::format(R"({{"type": "object", "additionalProperties": false, "properties": {{)"
                     R"("ping": {{"anyOf": [{0}]}}, "pong": {{"anyOf": [{0}, {1}]}}, )"
                     R"("data": {{"anyOf": [{5}, {4}]}}, )"
                     R"("match": {{"anyOf": [{2}, {4}]}}, "from": {{"anyOf": [{3}, {4}]}}}}}})",
                     kBytePattern.schema, kOffSchema, Word<Match>().schema, Word<Pinger>().schema,
                     kVariableSchema, kBool.schema);
}

}  // namespace

const Kind<std::string> kRegex{AsRegex, ShowRegex, kTextSchema};

Kind<BytePattern> FrameKind(Match match) {
  if (!IsRegex(match)) return kBytePattern;
  return {[](const Value& value) { return Literal(AsRegex(value)); },
          [](const BytePattern& it) { return ShowRegex(it.bytes); }, kBytePattern.schema};
}

Kind<HeartbeatRule> RuleKind() { return {AsRule, ShowRule, RuleSchema()}; }

}  // namespace idlegate::config
