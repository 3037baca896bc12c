// libuv, where starting a running timer is the refresh.
#include <uv.h>

#include "workload.h"

namespace idlegate::bench {
namespace {

class Libuv {
 public:
  explicit Libuv(const Workload& workload) : timers_(workload.timers) {
    uv_loop_init(&loop_);
    for (uv_timer_t& timer : timers_) uv_timer_init(&loop_, &timer);
  }
  ~Libuv() {
    for (uv_timer_t& timer : timers_) uv_close(reinterpret_cast<uv_handle_t*>(&timer), nullptr);
    uv_run(&loop_, UV_RUN_NOWAIT);
    uv_loop_close(&loop_);
  }

  template <class Work>
  void Turn(Work work) {
    uv_update_time(&loop_);
    work();
    uv_run(&loop_, UV_RUN_NOWAIT);
  }

  void Add(Step step) {
    uv_timer_start(&timers_[step.timer], [](uv_timer_t*) { ++fired; }, step.delay_ms, 0);
  }
  void Refresh(Step step) { Add(step); }
  void Cancel(Step step) { uv_timer_stop(&timers_[step.timer]); }

 private:
  uv_loop_t loop_{};
  std::vector<uv_timer_t> timers_;
};

}  // namespace

Costs MeasureLibuv(const Workload& workload) { return Measure<Libuv>(workload); }

}  // namespace idlegate::bench
