#include "config/load.h"

#include <fmt/core.h>

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>
#include <filesystem>
#include <tuple>
#include <utility>

#include "config/conflicts.h"
#include "config/layers.h"
#include "config/process_keys.h"

namespace idlegate::config {
namespace {

// Visits the table of keys, and fills each member in from the file.
class KeyReader : public KeyVisitor {
 public:
  KeyReader(Section root, ProtocolList protocols, const ListenerCheck& check)
      : place_{std::move(root)}, protocols_(protocols), check_(check) {}

  template <typename T>
  void operator()(std::string_view name, T& member, const Kind<T>& kind, std::string_view,
                  const KeyOptions& options = {}) {
    place_.known.push_back(name);
    if (!options.decided_by.empty() && section().IsFaulty(options.decided_by)) return;
    if (!HasUse(name, options)) return;
    if (const std::optional<Value> given = section().Find(name)) {
      given->Try([&](const Value& value) { member = kind.read(value); });
    } else if (!options.required.empty() &&
               (options.required_with.empty() || section().Has(options.required_with))) {
      section().Report(name, "missing; " + options.required);
    }
  }

  void Map(std::string_view name, std::string_view, const MapOptions& options,
           const std::function<void()>& rows) {
    place_.known.push_back(name);
    if (!HasUse(name, options)) return;
    // The rules of a map that cannot be off apply also where it is left out.
    if (options.shorthand != MapOptions::Or::kNothing && !section().Has(name)) return;
    section().At(name).Try([&](Value value) {
      bool on = options.shorthand != MapOptions::Or::kOff || !value.IsOff();
      if (options.shorthand == MapOptions::Or::kTrueOrFalse && !value.is_map()) {
        on = kBool.read(value);
        value.node = &kEmptyNode;
      }
      if (options.on != nullptr) *options.on = on;
      if (on) Enter(Section(value, options.example), rows);
    });
  }

  void Apply(const auto& rule, auto&... settings) const { rule(section(), settings...); }

  void Listeners(std::string_view name, Config& config, std::string_view) {
    place_.known.push_back(name);
    if (!section().Has(name)) section().Report(name, "missing; the gateway needs at least one");
    section().At(name).Try([&](const Value& list) {
      const std::vector<Value> items = list.Items();
      if (list.node->kind != YamlNode::Kind::kList || items.empty()) {
        throw BadValue{"takes a list of at least one listener; start each with \"- listen: ...\""};
      }
      if (items.size() > Config::kMaxListeners) throw BadValue{"holds more than 1024 listeners"};
      Conflicts conflicts(config);
      for (const Value& item : items) {
        item.Try([&](const Value& value) { ReadListener(value, config, conflicts); });
      }
    });
  }

  void CheckKeys(std::string_view ignored_prefix = {}) const {
    section().CheckKeys(place_.known, ignored_prefix);
  }

 private:
  // The map that is being read, and the names of its rows so far.
  struct Place {
    Section section;
    std::vector<std::string_view> known;
  };

  [[nodiscard]] const Section& section() const { return place_.section; }

  // Refuses a key that has no use, and returns whether to read its value.
  [[nodiscard]] bool HasUse(std::string_view name, const auto& options) const {
    const bool useless = options.lacks_upstream || !options.no_use.empty();
    if (useless && section().IsInherited(name)) return false;
    if (options.lacks_upstream) section().Refuse(name, "has no use without an upstream");
    if (!options.no_use.empty()) section().Refuse(name, options.no_use);
    return options.no_use.empty();
  }

  void Enter(Section map, const std::function<void()>& rows) {
    Place outer = std::exchange(place_, {std::move(map)});
    rows();
    CheckKeys();
    place_ = std::move(outer);
  }

  void ReadListener(const Value& value, Config& config, Conflicts& conflicts) {
    const Section map(value, "{listen: 127.0.0.1:7000, protocol: raw, upstream: 127.0.0.1:9000}");
    auto listener = std::make_shared<ListenerConfig>();
    if (map.Has("routes")) {
      ReadPort(value, *listener, conflicts);
    } else {
      ReadKeys(value, *value.node, *listener);
    }
    config.listeners.push_back(std::move(listener));
    conflicts.CheckLast(map);
  }

  // Reads `keys` as if they stood in the place of `value`.
  void ReadKeys(Value value, const YamlNode& keys, ListenerConfig& listener) {
    const size_t faults_before = value.reading->faults.size();
    value.node = &keys;
    value.node = &WithPreset(value, layers_);
    // A listener's `identity` may be meant only for those of its routes that can find a name.
    const Value identity = Section(value, "").At("identity");
    if (identity.inherited && identity.is_map() && Child(*identity.node, "from") == nullptr) {
      value.node = &layers_.Filter(*value.node, [](auto key) { return key != "identity"; });
    }
    const Section map(value, "");
    Enter(map, [&] {
      ListenerKeys(*this, listener, protocols_);
      if (listener.route.empty()) place_.known.emplace_back("routes");
    });
    if (check_ && value.reading->faults.size() == faults_before) {
      check_(listener, std::bind_front(&Section::Report, &map));
    }
  }

  void ReadPort(const Value& value, ListenerConfig& port, Conflicts& conflicts) {
    // The port reads requests to route them, so it has the keys of a protocol that opens with one.
    const auto* http = *std::ranges::find(protocols_, true, &ProtocolDescription::opens_with_http);
    const YamlNode& own = layers_.Filter(*value.node, BearsOnPort);
    port.routed = true;
    ReadKeys(
        value,
        layers_.With(layers_.With(own, "protocol", std::string(http->name)), "messages", "discard"),
        port);
    Section(value, "").At("routes").Try([&](const Value& list) {
      const std::vector<Value> items = list.Items();
      if (list.node->kind != YamlNode::Kind::kList || items.empty()) {
        throw BadValue{"takes a list of at least one route; start each with \"- name: ...\""};
      }
      if (items.size() > kMaxRoutes) throw BadValue{"holds more than 4096 routes"};
      for (const Value& item : items) {
        item.Try([&](const Value& route) {
          ReadRoute(route, *value.node, port);
          conflicts.CheckServed(Section(route, ""), port.routes.back());
        });
      }
    });
    ReserveHeaders(port);
    SettleAlpn(port);
  }

  void ReadRoute(const Value& value, const YamlNode& listener, ListenerConfig& port) {
    const Section map(value, "{name: chat, path: /chat/, protocol: websocket, upstream: app:3000}");
    auto route = std::make_shared<ListenerConfig>();
    Place outer = std::exchange(place_, {map});
    RouteKeys(*this, *route);
    const std::vector<std::string_view> matching = std::exchange(place_, std::move(outer)).known;

    const YamlNode& own = layers_.Filter(*value.node, [&](std::string_view key) {
      if (std::ranges::count(matching, key) != 0) return false;
      if (IsPortKey(key)) map.Report(key, "is about the port, so it belongs to the listener");
      return !IsPortKey(key);
    });
    const bool names_protocol = map.Has("protocol") || map.Has("preset");
    const YamlNode& shared = layers_.Filter(listener, [&](std::string_view key) {
      return key != "routes" && !(names_protocol && (key == "protocol" || key == "preset"));
    });
    ReadKeys(value, layers_.Overlay(own, shared), *route);
    port.routes.push_back(std::move(route));
    CheckRoute(map, port);
  }

  Place place_;
  Layers layers_;
  ProtocolList protocols_;
  const ListenerCheck& check_;
};

Config ReadDocument(std::string_view text, const std::string& file_name, ProtocolList protocols,
                    const ListenerCheck& check, const auto& rows) {
  const Document document(text, file_name);
  std::error_code no_working_directory;
  Reading reading{.directory =
                      std::filesystem::absolute(file_name, no_working_directory).parent_path()};
  Config config;
  Value{&document.root(), "", {}, &reading}.Try([&](const Value& root) {
    KeyReader reader(Section(root, "\"listeners:\" and a list below it"), protocols, check);
    rows(reader, config);
  });
  if (reading.faults.empty()) return config;
  std::ranges::sort(reading.faults, {},
                    [](const ConfigFault& fault) { return std::tie(fault.position, fault.key); });
  // Each route that inherits a faulty key finds the same fault.
  const auto same = [](const ConfigFault& first, const ConfigFault& later) {
    return first.position == later.position && first.cause == later.cause &&
           later.key.find(".routes[") != std::string::npos;
  };
  reading.faults.erase(std::ranges::unique(reading.faults, same).begin(), reading.faults.end());
  throw ConfigError(file_name, std::move(reading.faults));
}

// Reads one byte past the limit, so that Document can tell a file that is too large.
std::string ReadFile(const std::string& path) {
  const auto close = [](FILE* file) { std::fclose(file); };
  const std::unique_ptr<FILE, decltype(close)> file(std::fopen(path.c_str(), "re"));
  std::string text(kMaxFileSize + 1, '\0');
  if (file) text.resize(std::fread(text.data(), 1, text.size(), file.get()));
  if (!file || std::ferror(file.get()) != 0) {
    throw ConfigError(path, {{{}, "", fmt::format("cannot read it: {}", std::strerror(errno))}});
  }
  return text;
}

}  // namespace
}  // namespace idlegate::config

namespace idlegate {

Config ParseConfig(std::string_view text, const std::string& file_name, ProtocolList protocols,
                   const ListenerCheck& check) {
  return config::ReadDocument(text, file_name, protocols, check, [](auto& reader, Config& result) {
    config::RootKeys(reader, result);
    reader.CheckKeys("x-");  // Such keys are a place for anchors, as in a Compose file.
  });
}

Config LoadConfig(const std::string& path, ProtocolList protocols, const ListenerCheck& check) {
  return ParseConfig(config::ReadFile(path), path, protocols, check);
}

std::optional<AdminConfig> LoadAdminConfig(const std::string& path) {
  const auto rows = [](auto& reader, Config& result) { config::AdminMap(reader, result); };
  return config::ReadDocument(config::ReadFile(path), path, {}, {}, rows).admin;
}

}  // namespace idlegate
