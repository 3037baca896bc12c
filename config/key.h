// What a row of the table of keys can say. The rows are in process_keys.h and listener_keys.h.
//
// The table is written as functions that call a visitor for each key, in the order that `check`
// prints them:
//
//   key(name, member, kind, help, KeyOptions)   One value.
//   key.Map(name, help, MapOptions, rows)       A map, whose keys `rows()` lists.
//   key.Derived(name, member)                   A member that a rule sets, and no file can.
//   key.Apply(rule, settings...)                A rule between keys, from rules.h.
//
// The visitors read a file (load.cc), describe it (describe.cc), write the schema (schema.cc), and
// save and restore a listener (listener_settings.cc). Rows are read from top to bottom, so a row's
// options may depend on the members above it.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

namespace idlegate::config {

struct KeyOptions {
  // The key must be given, and this says what to write.
  std::string required;
  // Narrows `required` to a map that has this other key.
  std::string_view required_with;
  // The key is about the upstream, and the listener has none: it is refused and not shown.
  bool lacks_upstream = false;
  // Why the key has no use here. It is refused unless it is off, and neither read nor shown.
  std::string no_use;
  // The key whose value decides `no_use`. If that one has a fault, this one is passed over.
  std::string_view decided_by;
  // The member's initial value is not always the default, so the schema states none.
  bool default_varies = false;
  bool shown = true;
  // The key is shown as a comment, with this after its value.
  std::string_view remark;
};

struct MapOptions {
  // What may stand in place of the map. True is an empty map.
  enum class Or : uint8_t { kNothing, kOff, kTrueOrFalse };

  // For the fault of a value that is not a map.
  std::string_view example;
  Or shorthand = Or::kNothing;
  // Where it is kept whether the map is on. The rows of one that is off are not visited.
  bool* on = nullptr;
  // What its rows hold amounts to off.
  bool shown_off = false;
  // As for a key.
  bool lacks_upstream = false;
  std::string no_use;

  [[nodiscard]] bool is_off() const { return on != nullptr && !*on; }
};

inline MapOptions MapOrOff(std::string_view example) {
  return {.example = example, .shorthand = MapOptions::Or::kOff};
}

// A visitor ignores these unless it has a use for them.
struct KeyVisitor {
  static void Derived(std::string_view, const auto&) {}
  static void Apply(const auto&...) {}
};

// A map whose settings are there only while it is on. `rows` is called with them.
template <typename T>
void OptionalMap(auto& key, std::string_view name, std::optional<T>& member, std::string_view help,
                 MapOptions options, const auto& rows) {
  bool on = member.has_value();
  options.on = &on;
  key.Map(name, help, options, [&] { rows(member ? *member : member.emplace()); });
}

}  // namespace idlegate::config
