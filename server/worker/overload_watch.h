// Attends to the connections that wait for what all workers share: room in the event log, and
// `max_buffered`. Another thread frees those and sends no event, so they are polled.
#pragma once

#include "server/net/alarm.h"
#include "server/worker/worker_parts.h"

namespace idlegate {

class OverloadWatch {
 public:
  explicit OverloadWatch(WorkerParts& worker) : worker_(worker) {}

  // With nobody waiting, it sets no timer.
  void EndTurn();

 private:
  void Poll();
  void ShedStuck();

  WorkerParts& worker_;
  Alarm poll_{*worker_.loop, [this] { Poll(); }};
  Alarm shed_{*worker_.loop, [this] { ShedStuck(); }};
};

}  // namespace idlegate
