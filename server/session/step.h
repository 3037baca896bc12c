// What the parts of a session work with while it handles an input: the time, the settings in force
// and the host. A step can read the session's states, but cannot change them.
#pragma once

#include <optional>
#include <string_view>

#include "server/session/host.h"
#include "server/session/identity.h"
#include "server/session/lifecycle.h"
#include "server/session/output_batch.h"
#include "server/session/policy.h"

namespace idlegate {

// What a step did, for the metrics.
struct Tally {
  uint64_t bytes_in = 0;
  uint64_t bytes_out = 0;
  uint32_t heartbeats_in = 0;
  uint32_t heartbeats_out = 0;
  uint32_t heartbeats_dropped = 0;
  uint32_t pauses = 0;
  bool data = false;
  // A side is paused by a limit that all sessions share, so the host must wake it later.
  bool awaits_shared_limit = false;
  std::optional<Duration> round_trip;
  std::optional<Duration> reap_lateness;
};

// Reused by all of one worker's sessions. It is empty between inputs.
using OutputBatches = PerSide<OutputBatch>;

class Replay;

// Made by Session::BeginStep(). One step may serve several inputs in a row.
struct Step {
  // Both drop the bytes if the stream has been sealed. Forwarded bytes must last until the flush.
  void Forward(Side to, std::string_view bytes) {
    if (state[to].writable()) output[to].Refer(bytes);
  }
  void Write(Side to, std::string_view bytes) {
    if (bytes.empty() || !state[to].writable()) return;
    output[to].Copied().append(bytes);
    output[to].MarkData();
  }
  // After the session's own timeouts, or those that its protocol negotiates, have changed.
  void Retime(const TimeoutOverrides* overrides) { timing = policy.TimingFor(framing, overrides); }
  // From 0 to 1, and spread evenly over sessions. It comes from the id, so that it takes no memory
  // and survives a reload.
  [[nodiscard]] double share() const {
    constexpr uint64_t kGoldenRatio = 0x9e37'79b9'7f4a'7c15;
    return static_cast<double>(id * kGoldenRatio >> 11) / 0x1p53;
  }

  const SessionId id;
  const Lifecycle& state;
  const ProtocolState& framing;
  const Policy& policy;
  Host& host;
  OutputBatches& output;
  TimePoint now;
  Timing timing;
  Replay* replay = nullptr;  // Only for a session that can reconnect.

  Backends& backends = host.backends();
  const ListenerConfig& config = policy.config();
  const Protocol& protocol = policy.protocol();
  const Protocol::Traits& traits = protocol.traits();

  Tally tally;
  // This step sent the side its first unanswered ping: see Session::PingsWritten().
  PerSide<bool> newly_asked{};
  // Input that was held back may have a reader now, and is offered again before the step ends.
  bool retry_held_input = false;
};

}  // namespace idlegate
