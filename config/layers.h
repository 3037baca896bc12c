// Lays one map of keys over another, as a user's over a preset's, or a route's over its listener's.
#pragma once

#include <deque>
#include <functional>
#include <string_view>

#include "config/document.h"

namespace idlegate::config {

// Null unless `map` has that key.
const YamlNode* Child(const YamlNode& map, std::string_view key);

// Owns the nodes that it makes. They refer to those that they were made from.
class Layers {
 public:
  // A key of `top` wins, and maps within both are laid over each other in turn. What comes from
  // `below` is marked as inherited.
  const YamlNode& Overlay(const YamlNode& top, const YamlNode& below);
  // The keys for whose dotted name `keep` holds. `keep` is asked of a map before its keys.
  const YamlNode& Filter(const YamlNode& map, const std::function<bool(std::string_view)>& keep,
                         const std::string& prefix = {});
  // A copy that seems to stand at `position`, so that its faults point into the user's file.
  const YamlNode& Moved(const YamlNode& node, FilePosition position);
  // `map` with one more key.
  const YamlNode& With(const YamlNode& map, std::string key, std::string value);

 private:
  std::deque<YamlNode> nodes_;
};

}  // namespace idlegate::config
