// Writes the JSON schema of a configuration file, with a line for each key.
#include <fmt/format.h>
#include <fmt/ranges.h>

#include <utility>

#include "config/load.h"
#include "config/process_keys.h"
#include "config/text.h"

namespace idlegate::config {
namespace {

// The JSON for a value that is shown as `yaml`.
std::string ToJson(const std::string& yaml) {
  const bool is_json = IsDecimal(yaml) || yaml == "true" || yaml == "false" || yaml == "[]";
  return is_json ? yaml : Escaped(yaml);
}

// What a listener without routes must have, by its protocol and its other keys.
std::string ListenerConditions(ProtocolList protocols) {
  std::string all = R"({"anyOf": [{"required": ["protocol"]}, {"required": ["preset"]}]}, )"
                    R"({"oneOf": [{"required": ["upstream"]}, {"required": ["messages"], )"
                    R"("properties": {"messages": {"not": {"enum": ["off", false]}}}}]})";
  for (const ProtocolDescription* protocol : protocols) {
    const auto add = [&](std::string_view given, std::string_view then) {
      all += fmt::format(
          ",\n        "
          R"({{"if": {{"properties": {{"protocol": {{"const": "{}"}}}}, )"
          R"("required": ["protocol", "{}"], "not": {{"required": ["preset"]}}}}, "then": {{{}}}}})",
          protocol->name, given, then);
    };
    if (protocol->needs_heartbeat_timeout) {
      add("listen",
          R"("required": ["timeouts"], "properties": {"timeouts": {"required": ["heartbeat"]}})");
    }
    if (!protocol->default_ping.empty()) add("upstream", R"("required": ["heartbeat"])");
  }
  return all;
}

// Visits the table of keys, with every member at its initial value.
class SchemaWriter : public KeyVisitor {
 public:
  explicit SchemaWriter(ProtocolList protocols) : protocols_(protocols) {}

  template <typename T>
  void operator()(std::string_view name, const T& member, const Kind<T>& kind,
                  std::string_view help, const KeyOptions& options = {}) {
    if (IsLeftOut(name)) return;
    const std::string initial = kind.show(member);
    const bool has_default =
        !initial.empty() && options.required.empty() && !options.default_varies;
    Add(name, help,
        fmt::format(R"({}"anyOf": [{}, {}])",
                    has_default ? fmt::format(R"("default": {}, )", ToJson(initial)) : "",
                    kind.schema, kVariableSchema));
    // A preset, or the listener of a route, may supply it.
    const bool may_be_inherited =
        in_listener_ && (in_route_ || name == "protocol" || name == "from");
    if (options.required.empty() || !options.no_use.empty() || may_be_inherited) return;
    if (options.required_with.empty()) {
      object_.required.push_back(Escaped(name));
    } else {
      object_.dependent.push_back(fmt::format(R"("{}": ["{}"])", options.required_with, name));
    }
  }

  void Map(std::string_view name, std::string_view help, const MapOptions& options,
           const std::function<void()>& own_rows) {
    if (IsLeftOut(name)) return;
    const auto rows = [&] {
      object_.prefix = fmt::format("{}.", name);
      own_rows();
    };
    if (options.shorthand == MapOptions::Or::kNothing) return Add(name, help, Object(rows));
    const bool takes_bool = options.shorthand == MapOptions::Or::kTrueOrFalse;
    Add(name, help,
        fmt::format(R"("anyOf": [{{{}}}, {}, {}])", Object(rows),
                    takes_bool ? kBool.schema : kOffSchema, kVariableSchema));
  }

  void Listeners(std::string_view name, const Config&, std::string_view help) {
    in_listener_ = true;
    const std::string listener = Object([&] {
      ListenerConfig initial;
      ListenerKeys(*this, initial, protocols_);
      Add("routes", "Several services on this port. The first route that matches serves a client.",
          fmt::format(R"("type": "array", "minItems": 1, "maxItems": {}, "items": {{{}}})",
                      kMaxRoutes, Object([&] { Route(); })));
    });
    in_listener_ = false;
    Add(name, help,
        fmt::format(R"("type": "array", "minItems": 1, "maxItems": {}, "items": {{{}, )"
                    R"("if": {{"required": ["routes"]}}, "else": {{"allOf": [{}]}}}})",
                    Config::kMaxListeners, listener, ListenerConditions(protocols_)));
    object_.required.push_back(Escaped(name));
  }

  // The members of the schema of the map whose keys `rows` lists.
  std::string Object(const std::function<void()>& rows) {
    Members outer = std::exchange(object_, {.indent = object_.indent + "  "});
    rows();
    const Members inner = std::exchange(object_, std::move(outer));
    std::string text = R"("type": "object", "additionalProperties": false, )";
    if (!inner.required.empty()) {
      text += fmt::format(R"("required": [{}], )", fmt::join(inner.required, ", "));
    }
    if (!inner.dependent.empty()) {
      text += fmt::format(R"("dependentRequired": {{{}}}, )", fmt::join(inner.dependent, ", "));
    }
    return fmt::format("{}\"properties\": {{\n{}\n{}}}", text, fmt::join(inner.properties, ",\n"),
                       object_.indent);
  }

 private:
  struct Members {
    std::string indent = "  ";
    std::vector<std::string> properties;
    std::vector<std::string> required;
    std::vector<std::string> dependent;
    std::string prefix;
  };

  void Route() {
    ListenerConfig initial;
    RouteKeys(*this, initial);
    in_route_ = true;
    ListenerKeys(*this, initial, protocols_);
    in_route_ = false;
  }

  [[nodiscard]] bool IsLeftOut(std::string_view name) const {
    return in_route_ && IsPortKey(object_.prefix + std::string(name));
  }

  void Add(std::string_view name, std::string_view help, std::string_view schema) {
    object_.properties.push_back(fmt::format(R"({}"{}": {{"description": {}, {}}})", object_.indent,
                                             name, Escaped(help), schema));
  }

  ProtocolList protocols_;
  Members object_;
  bool in_listener_ = false;
  bool in_route_ = false;
};

}  // namespace
}  // namespace idlegate::config

namespace idlegate {

std::string ConfigSchema(ProtocolList protocols) {
  config::SchemaWriter writer(protocols);
  Config initial;
  return fmt::format(R"({{
  "$schema": "https://json-schema.org/draft/2020-12/schema",
  "$comment": "Written by ./dev schema from the table of keys.",
  "title": "idlegate configuration",
  "description": "The shape of the file. `idlegate check` also checks the rules between keys.",
  "$defs": {{"variable": {}}},
  "patternProperties": {{"^x-": true}},
  {}
}}
)",
                     config::PatternSchema(R"(\$\{\w+(:-[^}]*)?\})"),
                     writer.Object([&] { config::RootKeys(writer, initial); }));
}

}  // namespace idlegate
