// The textbook timer: one multimap node for each timer, with the end as a hint.
#include <functional>
#include <map>

#include "workload.h"

namespace idlegate::bench {
namespace {

class PlainMultimap {
 public:
  explicit PlainMultimap(const Workload& workload) : timers_(workload.timers) {}

  template <class Work>
  void Turn(Work work) {
    now_ = std::chrono::steady_clock::now();
    work();
    while (!map_.empty() && map_.begin()->first <= now_) map_.extract(map_.begin()).mapped()();
  }

  void Add(Step step) {
    timers_[step.timer] =
        map_.emplace_hint(map_.end(), now_ + Milliseconds(step.delay_ms), [] { ++fired; });
  }
  void Refresh(Step step) {
    auto node = map_.extract(timers_[step.timer]);
    node.key() = now_ + Milliseconds(step.delay_ms);
    timers_[step.timer] = map_.insert(map_.end(), std::move(node));
  }
  void Cancel(Step step) { map_.erase(timers_[step.timer]); }

 private:
  using Map = std::multimap<std::chrono::steady_clock::time_point, std::function<void()>>;

  Map map_;
  Map::key_type now_;
  std::vector<Map::iterator> timers_;
};

}  // namespace

Costs MeasurePlainMultimap(const Workload& workload) { return Measure<PlainMultimap>(workload); }

}  // namespace idlegate::bench
