// Plays one seed: real workers, scripted peers, and a witness for each client.
#pragma once

#include <array>
#include <cstdint>
#include <cstdlib>
#include <string>
#include <utility>

#include "server/protocol/close_reason.h"
#include "tests/sim/dialect.h"
#include "tests/sim/situations.h"

namespace idlegate::sim {

struct Outcome {
  std::string violation;  // Empty if every promise held. Otherwise with the settings.
  std::array<uint64_t, kCloseReasonNames.size()> closes{};
  ProtocolKind protocol{};
  Situations situations{};
  uint64_t bytes_compared = 0;
  uint64_t fingerprint = 0;  // Of every event and its time.
};

// With `trace`, it prints what each peer does.
Outcome Simulate(uint64_t seed, bool trace = false);

// The first seed to play and their count: IDLEGATE_SIM_FIRST and IDLEGATE_SIM_SEEDS, if they are
// set.
inline std::pair<uint64_t, uint64_t> ChosenSeeds(uint64_t usual_count) {
  const auto number = [](const char* name, uint64_t otherwise) -> uint64_t {
    const char* text = std::getenv(name);
    return text != nullptr ? std::stoull(text) : otherwise;
  };
  return {number("IDLEGATE_SIM_FIRST", 1), number("IDLEGATE_SIM_SEEDS", usual_count)};
}

}  // namespace idlegate::sim
