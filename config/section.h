// Walks the keys of a document, turns their values into settings, and gathers the faults.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "config/document.h"
#include "config/error.h"

namespace idlegate::config {

// Thrown by whatever reads a value. Section reports it under the value's key and goes on.
struct BadValue {
  std::string cause;
};

// What all the sections of one file share.
struct Reading {
  std::string directory;  // Absolute. Relative paths start here.
  std::vector<ConfigFault> faults;
  std::unordered_set<std::string> faulty_keys;
  size_t variable_bytes = 0;

  // Keeps only the first fault of a key, as later ones tend to follow from it.
  void Report(FilePosition position, const std::string& key, std::string cause);
};

struct Value {
  const YamlNode* node;
  std::string path;
  FilePosition key_position;
  Reading* reading;

  // The scalar, with ${NAME} filled in. Throws BadValue for anything else.
  [[nodiscard]] std::string Text() const;
  [[nodiscard]] bool is_map() const { return node->kind == YamlNode::Kind::kMap; }
  [[nodiscard]] bool IsOff() const;
  // The items of a list. Anything else is a list of itself.
  [[nodiscard]] std::vector<Value> Items() const;

  // Calls `read(*this)`. Returns false, having reported the cause, if that throws BadValue.
  template <typename Read>
  bool Try(Read&& read) const {
    try {
      read(*this);
      return true;
    } catch (const BadValue& bad) {
      const bool is_null = node->kind == YamlNode::Kind::kNull;
      reading->Report(is_null ? key_position : node->position, path, bad.cause);
      return false;
    }
  }
};

// A map of settings. Any key that nobody has asked for by the time of Finish() is a fault.
class Section {
 public:
  // Throws BadValue, showing `example`, unless `value` is a map or empty.
  Section(Value value, std::string_view example);

  std::optional<Value> Find(std::string_view key);
  bool Has(std::string_view key) { return Find(key).has_value(); }
  // Whether the key is there, and not set to off.
  bool IsOn(std::string_view key);

  // Sets `out` to `parse(value)`. Returns whether the key was there and its value was good.
  template <typename T, typename Parse>
  bool Read(std::string_view key, T& out, Parse&& parse) {
    const std::optional<Value> found = Find(key);
    return found && found->Try([&](const Value& value) { out = parse(value); });
  }

  template <typename T, typename Parse>
  bool Require(std::string_view key, T& out, Parse&& parse, std::string_view hint) {
    if (!Has(key)) Report(key, "missing; " + std::string(hint));
    return Read(key, out, parse);
  }

  // Like Read(), but off leaves `out` as it is.
  template <typename T, typename Parse>
  bool ReadUnlessOff(std::string_view key, T& out, Parse&& parse) {
    return IsOn(key) && Read(key, out, parse);
  }

  // Calls `read(section)` for the map under `key`, which counts as empty if it is not there.
  template <typename ReadSection>
  void Enter(std::string_view key, std::string_view example, ReadSection&& read) {
    Find(key).value_or(Absent(key)).Try([&](const Value& value) {
      Section section(value, example);
      read(section);
      section.Finish();
    });
  }

  // Like Enter(), but does nothing if the key is off or not there.
  template <typename ReadSection>
  void EnterIfOn(std::string_view key, std::string_view example, ReadSection&& read) {
    if (IsOn(key)) Enter(key, example, read);
  }

  // A fault of `key`, whether or not it is there.
  void Report(std::string_view key, std::string cause);
  // A fault if `key` is there and not off.
  void Refuse(std::string_view key, std::string_view cause);
  // Keys that start with `ignored_prefix` pass.
  void Finish(std::string_view ignored_prefix = {});

 private:
  [[nodiscard]] std::string PathOf(std::string_view key) const;
  [[nodiscard]] Value Absent(std::string_view key) const;

  Value value_;
  std::vector<std::string_view> known_;  // Literals.
};

}  // namespace idlegate::config
