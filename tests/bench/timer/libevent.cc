// libevent without locks, on its heap or on one of its common-timeout lists.
#include <event2/event.h>
#include <event2/event_struct.h>

#include "workload.h"

namespace idlegate::bench {
namespace {

timeval ToTimeval(std::int64_t milliseconds) {
  return {milliseconds / 1000, milliseconds % 1000 * 1000};
}

template <bool kCommon>
class Libevent {
 public:
  explicit Libevent(const Workload& workload) : timers_(workload.timers) {
    event_config* config = event_config_new();
    event_config_set_flag(config, EVENT_BASE_FLAG_NOLOCK);
    base_ = event_base_new_with_config(config);
    event_config_free(config);
    const timeval delay = ToTimeval(kEqualDelay.count());
    common_ = event_base_init_common_timeout(base_, &delay);
    for (event& timer : timers_) {
      event_assign(&timer, base_, -1, 0, [](int, short, void*) { ++fired; }, nullptr);
    }
  }
  ~Libevent() { event_base_free(base_); }

  // The work runs as a callback, because only there does libevent use its cached time.
  template <class Work>
  void Turn(Work work) {
    const auto call = [](int, short, void* context) { (*static_cast<Work*>(context))(); };
    event_assign(&turn_, base_, -1, 0, call, &work);
    event_active(&turn_, EV_TIMEOUT, 0);
    event_base_loop(base_, EVLOOP_ONCE | EVLOOP_NONBLOCK);
  }

  void Add(Step step) {
    const timeval delay = ToTimeval(step.delay_ms);
    event_add(&timers_[step.timer], kCommon ? common_ : &delay);
  }
  void Refresh(Step step) { Add(step); }
  void Cancel(Step step) { event_del(&timers_[step.timer]); }

 private:
  event_base* base_;
  const timeval* common_;
  event turn_{};
  std::vector<event> timers_;
};

}  // namespace

Costs MeasureLibevent(const Workload& workload) { return Measure<Libevent<false>>(workload); }
Costs MeasureLibeventCommon(const Workload& workload) { return Measure<Libevent<true>>(workload); }

}  // namespace idlegate::bench
