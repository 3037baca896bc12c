// Finds listeners that are each sound but cannot run together.
#pragma once

#include <cstddef>
#include <vector>

#include "config/config.h"
#include "config/section.h"

namespace idlegate::config {

class Conflicts {
 public:
  // `config` must outlive it.
  explicit Conflicts(const Config& config) : config_(config) {}

  // Checks the last listener of the configuration against itself and all before it. Call it once
  // for each listener that is added.
  void CheckLast(const Section& section);
  // Likewise for a route.
  void CheckServed(const Section& section, const std::shared_ptr<const ListenerConfig>& served);

 private:
  void CheckLoop(const Section& section);

  const Config& config_;
  // For each listener, the indexes of those that it relays to.
  std::vector<std::vector<size_t>> relays_to_;
  std::vector<std::shared_ptr<const ListenerConfig>>
      named_;  // The listeners and routes that have identities.
};

}  // namespace idlegate::config
