// Finds the keys of a document and their values, and gathers the faults.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_set>
#include <vector>

#include "config/document.h"
#include "config/error.h"

namespace idlegate::config {

// Thrown by whatever reads a value. Value::Try() reports it under the value's key and goes on.
struct BadValue {
  std::string cause;
};

// What all the sections of one file share.
struct Reading {
  std::string directory;  // Absolute. Relative paths start here.
  std::vector<ConfigFault> faults;
  std::unordered_set<std::string> faulty_keys;
  std::unordered_set<std::string> bad_values;  // Those of them whose fault is in the value.
  size_t variable_bytes = 0;

  // Keeps only the first fault of a key, as later ones tend to follow from it.
  void Report(FilePosition position, const std::string& key, std::string cause);
};

// What a key that is not there counts as.
extern const YamlNode kEmptyNode;

struct Value {
  const YamlNode* node;
  std::string path;
  FilePosition key_position;
  Reading* reading;
  bool inherited = false;

  // The scalar, with ${NAME} filled in. Throws BadValue for anything else.
  [[nodiscard]] std::string Text() const;
  [[nodiscard]] bool is_map() const { return node->kind == YamlNode::Kind::kMap; }
  [[nodiscard]] bool is_null() const { return node->kind == YamlNode::Kind::kNull; }
  [[nodiscard]] bool IsOff() const;
  // The items of a list. Anything else is a list of itself.
  [[nodiscard]] std::vector<Value> Items() const;

  void Report(std::string cause) const;

  // Calls `read(*this)`. Returns false, having reported the cause, if that throws BadValue.
  template <typename Read>
  bool Try(Read&& read) const {
    try {
      read(*this);
      return true;
    } catch (const BadValue& bad) {
      Report(bad.cause);
      return false;
    }
  }
};

// A map of settings.
class Section {
 public:
  // Throws BadValue, showing `example`, unless `value` is a map or empty.
  Section(Value value, std::string_view example);

  [[nodiscard]] std::optional<Value> Find(std::string_view key) const;
  // An empty value if the key is not there.
  [[nodiscard]] Value At(std::string_view key) const;
  [[nodiscard]] bool Has(std::string_view key) const { return Find(key).has_value(); }
  // Whether the key is there, and not set to off.
  [[nodiscard]] bool IsOn(std::string_view key) const;
  [[nodiscard]] bool IsOff(std::string_view key) const { return Has(key) && !IsOn(key); }
  [[nodiscard]] bool IsFaulty(std::string_view key) const;
  [[nodiscard]] bool IsInherited(std::string_view key) const { return At(key).inherited; }
  // Whether the file has any so far.
  [[nodiscard]] bool HasFaults() const { return !value_.reading->faults.empty(); }

  // Calls `visit(section)` if `key` holds a map, is empty or is not there.
  void Within(std::string_view key, const auto& visit) const {
    const Value value = At(key);
    if (value.is_map() || value.is_null()) visit(Section(value, ""));
  }

  // Calls `check()` if the key is on and has no fault yet. What it throws is a fault of the value.
  void CheckValue(std::string_view key, const auto& check) const {
    if (IsOn(key) && !IsFaulty(key)) At(key).Try([&](const Value&) { check(); });
  }

  // A fault of `key`, whether or not it is there.
  void Report(std::string_view key, std::string cause) const;
  // A fault if `key` is there and not off. It replaces a fault of the value, which no longer
  // counts.
  void Refuse(std::string_view key, std::string_view cause) const;
  // Reports each key that is there twice, or is not `known` and lacks `ignored_prefix`.
  void CheckKeys(std::span<const std::string_view> known,
                 std::string_view ignored_prefix = {}) const;

 private:
  [[nodiscard]] std::string PathOf(std::string_view key) const;

  Value value_;
};

}  // namespace idlegate::config
