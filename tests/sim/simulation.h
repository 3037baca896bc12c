// Plays one seed: real workers, scripted peers, and a witness for each client.
#pragma once

#include <array>
#include <cstdint>
#include <string>

#include "server/protocol/close_reason.h"
#include "tests/sim/situations.h"

namespace idlegate::sim {

struct Outcome {
  std::string violation;  // Empty if every promise held. Otherwise with the settings.
  std::array<uint64_t, kCloseReasonNames.size()> closes{};
  Situations situations{};
  uint64_t bytes_compared = 0;
  uint64_t fingerprint = 0;  // Of every event and its time.
};

// With `trace`, it prints what each peer does.
Outcome Simulate(uint64_t seed, bool trace = false);

}  // namespace idlegate::sim
