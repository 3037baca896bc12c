// The seeded simulation. IDLEGATE_SIM_SEEDS says how many seeds to play, and IDLEGATE_SIM_FIRST
// where to start, so both together replay one that failed. A single seed is traced.
#include <doctest/doctest.h>

#include <string>

#include "tests/sim/simulation.h"

namespace idlegate::sim {
namespace {

constexpr uint64_t kQuickSeeds = 1000;

TEST_CASE("every promise holds for each seed") {
  const auto [first, count] = ChosenSeeds(kQuickSeeds);
  Outcome total;
  std::array<size_t, static_cast<size_t>(ProtocolKind::kLast) + 1> bytes_by_protocol{};
  for (uint64_t seed = first; seed < first + count; ++seed) {
    const Outcome outcome = Simulate(seed, count == 1);
    CHECK_MESSAGE(outcome.violation.empty(), outcome.violation);
    for (size_t i = 0; i < total.closes.size(); ++i) total.closes[i] += outcome.closes[i];
    for (size_t i = 0; i < kSituationNames.size(); ++i)
      total.situations[i] += outcome.situations[i];
    total.bytes_compared += outcome.bytes_compared;
    bytes_by_protocol[static_cast<size_t>(outcome.protocol)] += outcome.bytes_compared;
  }
  std::string summary = std::to_string(total.bytes_compared) + " bytes compared; closes:";
  for (size_t i = 0; i < total.closes.size(); ++i) {
    if (total.closes[i] == 0) continue;
    summary += " " + std::string(kCloseReasonNames[i]) + "=" + std::to_string(total.closes[i]);
  }
  for (size_t i = 0; i < kSituationNames.size(); ++i) {
    summary += "\n" + std::string(kSituationNames[i]) + ": " + std::to_string(total.situations[i]);
  }
  MESSAGE(summary);
  if (count < kQuickSeeds) return;
  // A simulation that never got to these would prove little.
  for (size_t i = 0; i < bytes_by_protocol.size(); ++i) {
    CHECK_MESSAGE(bytes_by_protocol[i] > 10'000, "protocol ", i);
  }
  using enum CloseReason;
  for (const CloseReason reason :
       {kHeartbeatTimeout, kIdleTimeout, kLifetime, kWriteTimeout, kClientClosed, kClientReset,
        kUpstreamClosed, kUpstreamReset, kUpstreamUnreachable, kUpstreamStalled, kReplaced, kKicked,
        kOverloaded, kShutdown}) {
    CHECK_MESSAGE(total.closes[static_cast<size_t>(reason)] != 0, std::string(Name(reason)));
  }
  for (size_t i = 0; i < kSituationNames.size(); ++i) {
    CHECK_MESSAGE(total.situations[i] != 0, std::string(kSituationNames[i]));
  }
}

TEST_CASE("a seed replays exactly") {
  for (uint64_t seed = 1; seed <= 30; ++seed) {
    CHECK(Simulate(seed).fingerprint == Simulate(seed).fingerprint);
  }
}

}  // namespace
}  // namespace idlegate::sim
