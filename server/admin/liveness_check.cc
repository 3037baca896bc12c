#include "server/admin/liveness_check.h"

#include <utility>

#include "server/control/worker_pool.h"

namespace idlegate::admin {
namespace {

constexpr std::chrono::seconds kRollCallTime{3};

}  // namespace

LivenessCheck::LivenessCheck(EventLoop& loop, WorkerPool& workers)
    : workers_(workers), overdue_(loop, [this] { AnswerAll(); }) {}

void LivenessCheck::Ask(Respond respond) {
  waiting_.push_back(std::move(respond));
  if (*calling_) {
    if (!overdue_.armed()) AnswerAll();
    return;
  }
  *calling_ = true;
  overdue_.SetIn(kRollCallTime);
  workers_.RollCall([this, alive = std::weak_ptr(calling_)] {
    if (alive.expired()) return;
    *calling_ = false;
    overdue_.Cancel();
    AnswerAll();
  });
}

void LivenessCheck::AnswerAll() {
  const HttpResponse answer =
      *calling_ ? ErrorResponse(HttpStatus::kUnavailable, "a worker has not answered for 3 s")
                : FieldResponse("status", "ok");
  for (const Respond& respond : std::exchange(waiting_, {})) respond(answer);
}

}  // namespace idlegate::admin
