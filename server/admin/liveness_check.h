// Finds out whether every worker still turns, for GET /healthz.
#pragma once

#include <memory>
#include <vector>

#include "server/admin/http_message.h"
#include "server/net/alarm.h"

namespace idlegate {
class WorkerPool;
}

namespace idlegate::admin {

// Keeps one roll call under way at most, so that probes cannot pile up behind a stuck worker.
class LivenessCheck {
 public:
  LivenessCheck(EventLoop& loop, WorkerPool& workers);

  void Ask(Respond respond);

 private:
  void AnswerAll();

  WorkerPool& workers_;
  Alarm overdue_;
  // Cleared by the roll call, which may return after this object has gone.
  std::shared_ptr<bool> calling_ = std::make_shared<bool>(false);
  std::vector<Respond> waiting_;
};

}  // namespace idlegate::admin
