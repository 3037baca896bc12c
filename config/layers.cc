#include "config/layers.h"

#include <algorithm>
#include <span>

#include "config/names.h"
#include "config/text.h"

namespace idlegate::config {
namespace {

using Keys = std::span<const std::string_view>;

// The keys of each list answer one question together, so a layer that has one replaces them all.
constexpr auto kDestination = EnumWords("upstream", "messages");
constexpr auto kPlaceOfName =
    EnumWords("name", "prefix", "separator", "field", "offset", "size", "encoding", "regex");

bool Replaces(const YamlNode& top, std::string_view key, Keys together) {
  const auto in_top = [&](std::string_view other) { return Child(top, other) != nullptr; };
  return std::ranges::count(together, key) != 0 && std::ranges::any_of(together, in_top);
}

bool Hides(const YamlNode& top, const YamlNode& below, std::string_view key) {
  const YamlNode* earlier_source = Child(below, "from");
  if (earlier_source == nullptr) {
    // A plain `http: relay` means every path.
    return Replaces(top, key, kDestination) || (key == "http_paths" && Child(top, "http"));
  }
  const YamlNode* source = Child(top, "from");
  const bool other_source = source != nullptr && source->text != earlier_source->text;
  return Replaces(top, key, kPlaceOfName) ||
         (other_source && (key == "skip" || std::ranges::count(kPlaceOfName, key) != 0));
}

// `true` stands for an empty map.
bool IsOpenMap(const YamlNode& node) {
  if (node.kind != YamlNode::Kind::kScalar) return node.kind != YamlNode::Kind::kList;
  const std::string word = Lower(node.text);
  return word == "true" || word == "on" || word == "yes";
}

}  // namespace

const YamlNode* Child(const YamlNode& map, std::string_view key) {
  for (const YamlNode::Entry& entry : map.entries) {
    if (entry.key->text == key) return entry.value;
  }
  return nullptr;
}

const YamlNode& Layers::Overlay(const YamlNode& top, const YamlNode& below) {
  if (below.kind != YamlNode::Kind::kMap || !IsOpenMap(top)) return nodes_.emplace_back(top);
  YamlNode& both = nodes_.emplace_back(YamlNode{.kind = below.kind, .position = top.position});
  for (YamlNode::Entry entry : top.entries) {
    if (const YamlNode* earlier = Child(below, entry.key->text)) {
      entry.value = &Overlay(*entry.value, *earlier);
    }
    both.entries.push_back(entry);
  }
  for (YamlNode::Entry entry : below.entries) {
    entry.inherited = true;
    const std::string& key = entry.key->text;
    if (Child(top, key) == nullptr && !Hides(top, below, key)) both.entries.push_back(entry);
  }
  return both;
}

const YamlNode& Layers::Filter(const YamlNode& map,
                               const std::function<bool(std::string_view)>& keep,
                               const std::string& prefix) {
  if (map.kind != YamlNode::Kind::kMap) return nodes_.emplace_back(map);
  YamlNode& kept = nodes_.emplace_back(YamlNode{.kind = map.kind, .position = map.position});
  for (YamlNode::Entry entry : map.entries) {
    const std::string name = prefix + entry.key->text;
    if (!keep(name)) continue;
    entry.value = &Filter(*entry.value, keep, name + ".");
    kept.entries.push_back(entry);
  }
  return kept;
}

const YamlNode& Layers::Moved(const YamlNode& node, FilePosition position) {
  YamlNode& copy = nodes_.emplace_back(node);
  copy.position = position;
  for (const YamlNode*& item : copy.items) item = &Moved(*item, position);
  for (YamlNode::Entry& entry : copy.entries) {
    entry = {&Moved(*entry.key, position), &Moved(*entry.value, position)};
  }
  return copy;
}

const YamlNode& Layers::With(const YamlNode& map, std::string key, std::string value) {
  YamlNode& more = nodes_.emplace_back(map);
  const auto scalar = [&](std::string text) {
    return &nodes_.emplace_back(YamlNode{YamlNode::Kind::kScalar, map.position, std::move(text)});
  };
  more.entries.push_back({scalar(std::move(key)), scalar(std::move(value))});
  return more;
}

}  // namespace idlegate::config
