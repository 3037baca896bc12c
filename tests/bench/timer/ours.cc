// Each of our queues, with embedded nodes and with handles.
#include <idlegate/timer.h>
#include <idlegate/timer/heap_queue.h>
#include <idlegate/timer/hybrid_queue.h>
#include <idlegate/timer/skip_list_queue.h>
#include <idlegate/timer/wheel_queue.h>

#include "workload.h"

namespace idlegate::bench {
namespace {

struct CountingNode : TimerNode {
  CountingNode() : TimerNode([](TimerNode&) { ++fired; }) {}
};

// Item is what the caller keeps for each timer: a CountingNode or a TimerHandle.
template <class TimerType, class Item>
class Ours {
 public:
  explicit Ours(const Workload& workload) : items_(workload.timers) {}

  template <class Work>
  void Turn(Work work) {
    now_ = TimerType::GetCurrentTime();
    work();
    timer_.HandleTimeout(now_);
    asm volatile("" ::"r"(timer_.WaitTime(now_)));
  }

  void Add(Step step) {
    if constexpr (std::is_same_v<Item, TimerHandle>) {
      items_[step.timer] = timer_.AddTimeout(When(step), [count = &fired] { ++*count; });
    } else {
      Refresh(step);
    }
  }
  void Refresh(Step step) { timer_.Refresh(items_[step.timer], When(step)); }
  void Cancel(Step step) { timer_.DelTimeout(items_[step.timer]); }

 private:
  [[nodiscard]] TimePoint When(Step step) const { return now_ + Milliseconds(step.delay_ms); }

  std::vector<Item> items_;
  TimePoint now_;
  TimerType timer_;
};

template <class TimerType>
void Enter(std::vector<Entrant>& entrants, const std::string& queue) {
  entrants.push_back({queue + ", nodes", Measure<Ours<TimerType, CountingNode>>});
  entrants.push_back({queue + ", handles", Measure<Ours<TimerType, TimerHandle>>});
}

}  // namespace

std::vector<Entrant> OurEntrants() {
  std::vector<Entrant> entrants;
  Enter<Timer>(entrants, "multimap");
  Enter<WheelTimer>(entrants, "wheel");
  Enter<HybridTimer>(entrants, "hybrid");
  Enter<SkipListTimer>(entrants, "skip list");
  Enter<HeapTimer>(entrants, "heap");
  return entrants;
}

}  // namespace idlegate::bench
