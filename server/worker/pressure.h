// Watches what presses on all sessions at once: a full event log, `max_buffered`, and the heap.
#pragma once

#include "server/net/alarm.h"
#include "server/worker/context.h"
#include "server/worker/overdraft.h"

namespace idlegate {

class Pressure {
 public:
  explicit Pressure(Context& context) : context_(context) {}

  // Once a turn. With nothing to watch, it sets no timer.
  void Attend();

 private:
  void Poll();
  void ShedStuck();
  [[nodiscard]] int64_t BytesInUse() const;
  void WatchMemory();
  void AwaitCalm();
  void CheckCalm();

  Context& context_;
  Overdraft overdraft_{context_};
  Alarm poll_{*context_.loop, [this] { Poll(); }};
  Alarm cap_check_{*context_.loop, [this] { ShedStuck(); }};
  Alarm calm_check_{*context_.loop, [this] { CheckCalm(); }};
  TimePoint settle_by_;
  int64_t least_bytes_ = 0;
  int64_t most_bytes_ = 0;
};

}  // namespace idlegate
