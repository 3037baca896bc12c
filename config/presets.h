// The presets: keys for a named protocol, which lie under the user's own. Each is a file in
// presets/, whose README says what its parts mean.
#pragma once

#include <span>
#include <string>
#include <string_view>

#include "config/kinds.h"
#include "config/layers.h"

namespace idlegate {

struct Preset {
  [[nodiscard]] std::string About() const;

  std::string_view name;
  std::string_view text;
};

std::span<const Preset> Presets();

}  // namespace idlegate

namespace idlegate::config {

Kind<std::string> PresetKind();

// The keys of `listener` over those of its preset, if it names one. Reports what the preset
// refuses.
const YamlNode& WithPreset(const Value& listener, Layers& layers);

}  // namespace idlegate::config
