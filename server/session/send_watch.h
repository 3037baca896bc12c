// Follows whether a peer takes its output, from samples of TCP's send queue. The kernel raises no
// event when bytes are acknowledged.
#pragma once

#include <algorithm>
#include <cstdint>

#include "server/net/kernel.h"

namespace idlegate {

// Fewer unacknowledged bytes than this are merely in flight, and delay nothing behind them.
inline constexpr uint64_t kBacklogBytes = 4096;

struct SendSample : SendProgress {
  bool advanced = false;     // Bytes that waited at the last sample have been acknowledged.
  bool drained = false;      // Likewise, and they were a backlog.
  bool window_grew = false;  // By more than a backlog, since the last sample.
};

// What the latest sample of one side found.
struct SendWatch {
  SendSample Record(const SendProgress& progress) {
    SendSample sample{progress};
    sample.advanced = active() && sample.acknowledged != acknowledged;
    sample.drained = sample.advanced && waiting > kBacklogBytes;
    sample.window_grew = sample.window > window + kBacklogBytes;
    *this = {.window_closed = sample.window_closed,
             .window = sample.window,
             .acknowledged = sample.acknowledged,
             .waiting = sample.waiting,
             .progress_at = active() && !sample.advanced ? progress_at : sample.at};
    return sample;
  }

  [[nodiscard]] bool active() const { return waiting != 0; }

  bool window_closed = false;
  uint32_t window = 0;
  uint64_t acknowledged = 0;
  uint64_t waiting = 0;
  TimePoint progress_at;  // Since when the waiting bytes have not moved.
};

// A client that has advertised a zero window has a full receive buffer, whose draining the gateway
// cannot see. It is taken to need as long for that as it has been slow so far, up to `limit`.
struct SlowReader {
  void Follow(const SendSample& sample, TimePoint now, Duration limit) {
    if (sample.window_closed && !active()) since = now;
    if (!active()) return;
    if (sample.window_closed || sample.window_grew ||
        (sample.advanced && sample.waiting > kBacklogBytes)) {
      until = sample.at + std::min(now - since, limit);
    } else if (now >= until) {
      since = kNever;
    }
  }

  [[nodiscard]] bool active() const { return since != kNever; }

  TimePoint since = kNever;
  TimePoint until;
};

}  // namespace idlegate
