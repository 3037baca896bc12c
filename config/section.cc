#include "config/section.h"

#include <fmt/core.h>

#include <algorithm>
#include <cstdlib>
#include <unordered_map>
#include <utility>

#include "config/text.h"

namespace idlegate::config {
namespace {

// `reference` is NAME or NAME:-default.
std::string_view LookUp(std::string_view reference) {
  const size_t split = reference.find(":-");
  const std::string name(reference.substr(0, split));
  if (!IsWord(name, "_") || reference.find("${") != std::string_view::npos) {
    throw BadValue{"a variable is written ${NAME} or ${NAME:-default}; $${ gives a plain ${"};
  }
  const char* value = std::getenv(name.c_str());
  if (split != std::string_view::npos && (value == nullptr || *value == '\0')) {
    return reference.substr(split + 2);
  }
  if (value == nullptr) throw BadValue{"the variable " + Quoted(name) + " is not set"};
  return value;
}

std::string Expand(std::string_view text, size_t& variable_bytes) {
  std::string out;
  while (!text.empty()) {
    if (text.starts_with("$${")) {
      out += "${";
      text.remove_prefix(3);
    } else if (text.starts_with("${")) {
      const size_t end = text.find('}');
      if (end == std::string_view::npos) throw BadValue{"${ has no closing }"};
      const std::string_view value = LookUp(text.substr(2, end - 2));
      variable_bytes += value.size();
      if (variable_bytes > kMaxFileSize) throw BadValue{"variables expand past 1MiB"};
      out += value;
      text.remove_prefix(end + 1);
    } else {
      out += text[0];
      text.remove_prefix(1);
    }
  }
  return out;
}

std::string WhyUnknown(std::string_view key, std::span<const std::string_view> known) {
  if (key == "handoff_drain") {
    return "has been removed; delete it, since sessions that cannot move close over drain";
  }
  if (key.find(':') != std::string_view::npos) return "unknown key; put a space after the colon";
  if (key.find("\xC2\xA0") != std::string_view::npos) {
    return "unknown key; it holds a non-breaking space";
  }
  const size_t dot = key.find('.');
  if (dot != std::string_view::npos && std::ranges::count(known, key.substr(0, dot)) != 0) {
    return fmt::format("unknown key; nest it under {}:", key.substr(0, dot));
  }
  return "unknown key; " + Suggest(key, known);
}

}  // namespace

const YamlNode kEmptyNode;

void Reading::Report(FilePosition position, const std::string& key, std::string cause) {
  if (faulty_keys.insert(key).second) faults.push_back({position, key, std::move(cause)});
}

void Value::Report(std::string cause) const {
  if (!reading->faulty_keys.contains(path)) reading->bad_values.insert(path);
  reading->Report(is_null() ? key_position : node->position, path, std::move(cause));
}

std::string Value::Text() const {
  if (is_null()) {
    throw BadValue{"has no value; text that starts with # or is null or ~ needs quotes"};
  }
  if (node->kind == YamlNode::Kind::kList) throw BadValue{"takes one value, not a list"};
  if (is_map()) throw BadValue{"takes one value, not keys; text that starts with { needs quotes"};
  std::string text = Expand(node->text, reading->variable_bytes);
  if (!IsUtf8(text)) throw BadValue{"is not UTF-8; save the file in that encoding"};
  for (const std::string_view quote : {"\u201C", "\u201E", "\u2018"}) {
    if (node->text.starts_with(quote)) throw BadValue{"starts with a curly quote; use \" or '"};
  }
  return text;
}

bool Value::IsOff() const {
  bool off = false;
  if (node->kind == YamlNode::Kind::kScalar)
    Try([&](const Value&) { off = config::IsOff(Text()); });
  return off;
}

std::vector<Value> Value::Items() const {
  if (node->kind != YamlNode::Kind::kList) return {*this};
  std::vector<Value> items;
  items.reserve(node->items.size());
  for (const YamlNode* item : node->items) {
    items.push_back({item, fmt::format("{}[{}]", path, items.size()), item->position, reading});
  }
  return items;
}

Section::Section(Value value, std::string_view example) : value_(std::move(value)) {
  if (!value_.is_map() && !value_.is_null()) {
    const bool is_list = value_.node->kind == YamlNode::Kind::kList;
    throw BadValue{fmt::format("expected keys and values{}, as in {}",
                               is_list ? " and not a list" : "", example)};
  }
}

std::optional<Value> Section::Find(std::string_view key) const {
  for (const auto& [name, node, inherited] : value_.node->entries) {
    if (name->text != key) continue;
    return Value{node, PathOf(key), name->position, value_.reading, inherited || value_.inherited};
  }
  return std::nullopt;
}

Value Section::At(std::string_view key) const {
  return Find(key).value_or(Value{&kEmptyNode, PathOf(key), value_.key_position, value_.reading});
}

bool Section::IsFaulty(std::string_view key) const {
  return value_.reading->faulty_keys.contains(PathOf(key));
}

bool Section::IsOn(std::string_view key) const {
  const std::optional<Value> found = Find(key);
  return found && !found->IsOff();
}

void Section::Report(std::string_view key, std::string cause) const {
  const Value value = At(key);
  value_.reading->Report(value.key_position, value.path, std::move(cause));
}

void Section::Refuse(std::string_view key, std::string_view cause) const {
  Reading& reading = *value_.reading;
  if (const std::string path = PathOf(key); reading.bad_values.erase(path) != 0) {
    reading.faults.erase(std::ranges::find(reading.faults, path, &ConfigFault::key));
    reading.faulty_keys.erase(path);
  }
  if (IsOn(key)) Report(key, std::string(cause));
}

void Section::CheckKeys(std::span<const std::string_view> known,
                        std::string_view ignored_prefix) const {
  std::unordered_map<std::string_view, int> first_line;
  for (const YamlNode::Entry& entry : value_.node->entries) {
    const std::string& key = entry.key->text;
    const FilePosition position = entry.key->position;
    const auto report = [&](std::string cause) {
      const bool plain = IsWord(key, "_.-") && key.size() < 60;
      value_.reading->faults.push_back(
          {position, PathOf(plain ? key : Quoted(key)), std::move(cause)});
    };
    if (const auto [first, is_new] = first_line.emplace(key, position.line); !is_new) {
      report(fmt::format("duplicate key; it is also on line {}", first->second));
    } else if (std::ranges::find(known, key) == known.end() &&
               (ignored_prefix.empty() || !key.starts_with(ignored_prefix))) {
      report(WhyUnknown(key, known));
    }
  }
}

std::string Section::PathOf(std::string_view key) const {
  return fmt::format("{}{}{}", value_.path, value_.path.empty() ? "" : ".", key);
}

}  // namespace idlegate::config
