// One input to one session: the time, the timing in force, and the output gathered so far.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "server/session/host.h"
#include "server/session/session.h"

namespace idlegate {

// Gathers one side's output into one write, without a copy while it is one stretch of the input.
class Batch {
 public:
  // `bytes` must last until the batch is cleared.
  void Refer(std::string_view bytes) {
    if (!copied_.empty() || (!run_.empty() && run_.data() + run_.size() != bytes.data())) {
      Copied().append(bytes);
    } else {
      run_ = {run_.empty() ? bytes.data() : run_.data(), run_.size() + bytes.size()};
    }
  }
  // The end of the output, to append to.
  std::string& Copied() {
    copied_.append(run_);
    run_ = {};
    return copied_;
  }
  [[nodiscard]] std::string_view bytes() const { return copied_.empty() ? run_ : copied_; }
  void Clear() {
    run_ = {};
    copied_.clear();
    if (copied_.capacity() > kKeptCapacity) Free();
  }
  // Needs it to be empty.
  void Free() { copied_.shrink_to_fit(); }

 private:
  static constexpr size_t kKeptCapacity = size_t{1} << 20;

  std::string_view run_;
  std::string copied_;
};

// What a step did, for the metrics.
struct Tally {
  uint64_t bytes_in = 0;
  uint64_t bytes_out = 0;
  uint32_t heartbeats_in = 0;
  uint32_t heartbeats_out = 0;
  uint32_t heartbeats_dropped = 0;
  uint32_t pauses = 0;
  bool data = false;
  bool pressed = false;  // A side is paused by pressure from outside the session.
  std::optional<Duration> round_trip;
  std::optional<Duration> reap_lateness;
};

// Reused by all of one worker's sessions.
using Workspace = PerSide<Batch>;

struct Step {
  Step(Session& its_session, Host& its_host, Workspace& workspace, TimePoint time)
      : session(its_session),
        host(its_host),
        output(workspace),
        config(session.policy->config()),
        protocol(session.policy->protocol()),
        traits(protocol.traits()),
        now(time) {
    Retime();
  }

  void Retime() {
    timing = session.policy->TimingFor(session.framing,
                                       session.extra ? session.extra->overrides.get() : nullptr);
  }

  Session& session;
  Host& host;
  Workspace& output;
  const ListenerConfig& config;
  const Protocol& protocol;
  const Protocol::Traits& traits;
  TimePoint now;
  Timing timing;
  Tally tally;
  PerSide<bool> data_queued{};  // `output` holds more than heartbeats.
  // The phase has changed, so held bytes may now have a reader.
  bool replay = false;
};

}  // namespace idlegate
