// libev, refreshed with ev_timer_again() as its manual advises.
#include <ev.h>

#include "workload.h"

namespace idlegate::bench {
namespace {

class Libev {
 public:
  explicit Libev(const Workload& workload) : timers_(workload.timers) {
    for (ev_timer& timer : timers_) ev_init(&timer, Fire);
  }
  ~Libev() { ev_loop_destroy(loop_); }

  template <class Work>
  void Turn(Work work) {
    ev_now_update(loop_);
    work();
    ev_run(loop_, EVRUN_NOWAIT);
  }

  void Add(Step step) {
    ev_timer* timer = &timers_[step.timer];
    ev_timer_set(timer, step.delay_ms * 1e-3, 0);
    ev_timer_start(loop_, timer);
  }
  void Refresh(Step step) {
    ev_timer* timer = &timers_[step.timer];
    timer->repeat = step.delay_ms * 1e-3;
    ev_timer_again(loop_, timer);
    timer->repeat = 0;  // Spares libev a re-arm at expiry.
  }
  void Cancel(Step step) { ev_timer_stop(loop_, &timers_[step.timer]); }

 private:
  static void Fire(struct ev_loop* /*loop*/, ev_timer* /*timer*/, int /*events*/) { ++fired; }

  struct ev_loop* loop_ = ev_loop_new(EVBACKEND_EPOLL);
  std::vector<ev_timer> timers_;
};

}  // namespace

Costs MeasureLibev(const Workload& workload) { return Measure<Libev>(workload); }

}  // namespace idlegate::bench
