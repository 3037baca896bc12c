#include "config/presets.h"

#include <fmt/core.h>

#include <algorithm>

namespace idlegate {
namespace {

const config::YamlNode& PartsOf(const Preset& preset) {
  static const std::deque<config::Document> documents = [] {
    std::deque<config::Document> all;
    for (const Preset& each : Presets()) all.emplace_back(each.text, std::string(each.name));
    return all;
  }();
  return documents[&preset - Presets().data()].root();
}

config::Kind<size_t> PresetIndex() {
  std::vector<std::string_view> names;
  for (const Preset& preset : Presets()) names.push_back(preset.name);
  return config::OneOf(names);
}

}  // namespace

std::string Preset::About() const { return config::Child(PartsOf(*this), "about")->text; }

}  // namespace idlegate

namespace idlegate::config {

Kind<std::string> PresetKind() {
  static const Kind<size_t> index = PresetIndex();
  return {[](const Value& value) { return index.show(index.read(value)); }, ShowText, index.schema};
}

const YamlNode& WithPreset(const Value& listener, Layers& layers) {
  const Section user(listener, "");
  const Preset* preset = nullptr;
  user.CheckValue("preset", [&] {
    preset = &*std::ranges::find(Presets(), PresetKind().read(user.At("preset")), &Preset::name);
  });
  if (preset == nullptr) return *listener.node;

  const YamlNode& parts = PartsOf(*preset);
  const YamlNode* keys = listener.node;
  const auto apply = [&](std::string_view part, const Section& section, std::string_view key) {
    const YamlNode* found = Child(parts, part);
    if (found == nullptr) return;
    if (found->kind == YamlNode::Kind::kMap) {
      keys = &layers.Overlay(*keys, layers.Moved(*found, user.At("preset").key_position));
    } else {
      section.Report(
          key, fmt::format("cannot work with preset: {}, since {}", preset->name, found->text));
    }
  };
  if (!user.Has("upstream")) apply("serving", user, "messages");
  if (user.Has("upstream")) {
    user.Within("heartbeat", [&](const Section& heartbeat) {
      bool forwards = true;
      if (heartbeat.Has("forward"))
        heartbeat.At("forward").Try([&](const Value& value) { forwards = kBool.read(value); });
      apply(forwards ? "watching" : "answering", heartbeat, "forward");
    });
  }
  if (user.IsOn("identity") || user.IsOn("auth")) apply("naming", user, "identity");
  if (user.IsOn("reconnect")) apply("reconnecting", user, "reconnect");
  apply("always", user, "preset");
  return *keys;
}

}  // namespace idlegate::config
