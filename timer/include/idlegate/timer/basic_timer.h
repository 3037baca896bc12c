// The timer's front end: handles, lazy refresh, periods and dispatch, over any queue.
#pragma once

#include <idlegate/timer/callback.h>
#include <idlegate/timer/deadline.h>
#include <idlegate/timer/handle.h>
#include <idlegate/timer/node.h>

#include <algorithm>
#include <chrono>
#include <climits>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <stdexcept>
#include <utility>
#include <vector>

namespace idlegate {

// For use by one thread. A callback may add, refresh or cancel any timer, its own included.
//
// A Queue has:
//   void Insert(TimerNode&, TimePoint at)   Sets the node's place. Changes nothing if it throws.
//   void Erase(NodePlace)
//   TimePoint NextDue() const               From when PopDue() gives a node; max() if empty.
//   DueNode PopDue(TimePoint now)           Removes the first node, if held until `now` or before.
// It may give a node back before `at`, and then gets it again.
template <class Queue>
class BasicTimer {
 public:
  static constexpr std::size_t kNoBudget = SIZE_MAX;

  BasicTimer() = default;
  // For a queue with a tick.
  explicit BasicTimer(Delay tick) : queue_(tick.length()) {}
  BasicTimer(const BasicTimer&) = delete;
  BasicTimer& operator=(const BasicTimer&) = delete;
  // Destroys pending callbacks without running them. Does not touch embedded nodes.
  ~BasicTimer() = default;

  // The calling thread's own timer, made at first use.
  static BasicTimer& GetInstance() {
    thread_local BasicTimer timer;
    return timer;
  }

  static TimePoint GetCurrentTime() { return std::chrono::steady_clock::now(); }

  // Runs `callback` once, in a HandleTimeout() at or after `when`.
  template <Callable F>
  TimerHandle AddTimeout(Deadline when, F&& callback) {
    detail::CallbackNode& node = pool_.Acquire();
    try {
      node.callback.Emplace(std::forward<F>(callback));
      Arm(node, when.time());
    } catch (...) {
      pool_.Release(node);
      throw;
    }
    return pool_.HandleOf(node);
  }

  // Runs `callback` at `first` and at each whole `period` after it, until cancelled. A late run
  // does not shift later ones, and stands for all the periods that were missed. Refresh() sets a
  // new `first`. Throws std::invalid_argument unless the period is positive.
  template <Callable F>
  TimerHandle AddPeriodic(Deadline first, Delay period, F&& callback) {
    if (period.length() <= Duration::zero()) {
      throw std::invalid_argument("idlegate: a timer's period must be positive");
    }
    Callback::RequireTarget<std::decay_t<F>>(callback);
    return AddTimeout(first, [this, period, run = std::forward<F>(callback)]() mutable {
      ArmNextPeriod(*running_, period.length());
      static_cast<void>(run());
    });
  }

  // As above, starting one period from now.
  template <Callable F>
  TimerHandle AddPeriodic(Delay period, F&& callback) {
    return AddPeriodic(period, period, std::forward<F>(callback));
  }

  // Moves the timer to `when`; from its own callback, makes it run again. False if stale.
  bool Refresh(TimerHandle handle, Deadline when) {
    detail::CallbackNode* node = pool_.Find(handle);
    if (node == nullptr) return false;
    Refresh(*node, when);
    return true;
  }

  // Arms the node, or moves it. A move to a later time only stores that time: the node changes
  // place when its old time comes.
  void Refresh(TimerNode& node, Deadline when) {
    if (!node.armed()) {
      Arm(node, when.time());
    } else if (when.time() >= node.deadline_) [[likely]] {
      node.deadline_ = when.time();
    } else {
      MoveEarlier(node, when.time());
    }
  }

  // Cancels the timer and destroys its callback, at once unless that is running. Returns whether
  // this prevented a run.
  bool DelTimeout(TimerHandle handle) noexcept {
    detail::CallbackNode* node = pool_.Find(handle);
    if (node == nullptr) return false;
    const bool was_armed = DelTimeout(*node);
    if (node == running_) [[unlikely]] {
      detail::CallbackPool::Revoke(*node);
    } else {
      pool_.Release(*node);
    }
    return was_armed;
  }

  // Returns whether the node was armed.
  bool DelTimeout(TimerNode& node) noexcept {
    const NodePlace place = node.place_;
    if (place.list < NodePlace::kParked) [[likely]] {
      queue_.Erase(place);
    } else if (place.list == NodePlace::kParked) {
      parked_[place.index] = nullptr;
      while (!parked_.empty() && parked_.back() == nullptr) parked_.pop_back();
    } else {
      return false;
    }
    MarkUnarmed(node);
    return true;
  }

  // When the timer is to run next, or nothing if it is not armed.
  [[nodiscard]] std::optional<TimePoint> DeadlineOf(TimerHandle handle) const {
    const detail::CallbackNode* node = pool_.Find(handle);
    if (node == nullptr || !node->armed()) return std::nullopt;
    return node->deadline_;
  }

  // The number of armed timers.
  [[nodiscard]] std::size_t size() const { return size_; }
  [[nodiscard]] bool empty() const { return size_ == 0; }

  // The exact moment from which HandleTimeout() has work, or max(). The work may be only to move
  // a node that was refreshed.
  [[nodiscard]] TimePoint NextDeadline() const {
    const TimePoint queued = queue_.NextDue();
    return parked_.empty() ? queued : std::min(queued, now_);
  }

  // Milliseconds until NextDeadline(), rounded up, for epoll_wait(); -1 if it never comes.
  [[nodiscard]] int WaitTime(TimePoint now = GetCurrentTime()) const {
    const TimePoint next = NextDeadline();
    if (next == TimePoint::max()) return -1;
    if (next <= now) return 0;
    if (next >= detail::SaturatingAdd(now, std::chrono::milliseconds(INT_MAX))) return INT_MAX;
    return static_cast<int>(std::chrono::ceil<std::chrono::milliseconds>(next - now).count());
  }

  // Runs the timers that are due at `now`, at most `budget` of them, and returns how many ran.
  // One that a callback arms waits for the next call, even if it is due already. An exception
  // from a callback passes through and leaves the other timers armed. Throws std::logic_error
  // if called from a callback.
  std::size_t HandleTimeout(TimePoint now = GetCurrentTime(), std::size_t budget = kNoBudget) {
    if (dispatching_) throw std::logic_error("idlegate: HandleTimeout() called from a callback");
    Unpark();
    const Dispatch dispatch(*this, std::min(now, TimePoint::max() - Duration(1)));
    std::size_t ran = 0;
    std::size_t moves_left = std::max(budget, kLeastMoveBudget);
    while (ran < budget) {
      const auto [node, held_until] = queue_.PopDue(now_);
      if (node == nullptr) break;
      if (node->deadline_ > held_until) {
        Requeue(*node);
        if (--moves_left == 0) break;
      } else {
        ++ran;
        Fire(*node);
      }
    }
    return ran;
  }

 private:
  // Moving a refreshed node costs far less than a callback, so it has a budget of its own.
  static constexpr std::size_t kLeastMoveBudget = 4096;

  // Marks the extent of one HandleTimeout(), however that ends.
  class Dispatch {
   public:
    Dispatch(BasicTimer& timer, TimePoint now) : timer_(timer) {
      timer_.dispatching_ = true;
      timer_.now_ = now;
    }
    ~Dispatch() {
      timer_.FinishRun();
      timer_.dispatching_ = false;
    }

   private:
    BasicTimer& timer_;
  };

  void Arm(TimerNode& node, TimePoint when) {
    if (dispatching_ && when <= now_) [[unlikely]] {
      Park(node);
    } else {
      queue_.Insert(node, when);
    }
    node.deadline_ = when;
    ++size_;
  }

  void MarkUnarmed(TimerNode& node) noexcept {
    node.place_.list = NodePlace::kUnarmed;
    --size_;
  }

  [[gnu::noinline]] void MoveEarlier(TimerNode& node, TimePoint when) {
    DelTimeout(node);
    Arm(node, when);
  }

  void Requeue(TimerNode& node) {
    try {
      queue_.Insert(node, node.deadline_);
    } catch (...) {
      MarkUnarmed(node);
      throw;
    }
  }

  void ArmNextPeriod(TimerNode& node, Duration period) {
    // Unsigned, since the distance between two time points may not fit in a Duration.
    const auto late = static_cast<std::uint64_t>(now_.time_since_epoch().count()) -
                      static_cast<std::uint64_t>(node.deadline_.time_since_epoch().count());
    const Duration into_period(late % static_cast<std::uint64_t>(period.count()));
    Arm(node, detail::SaturatingAdd(now_, period - into_period));
  }

  [[gnu::noinline]] void Park(TimerNode& node) {
    parked_.push_back(&node);
    node.place_ = {NodePlace::kParked, static_cast<std::uint32_t>(parked_.size() - 1)};
  }

  // Parked nodes queue behind all that was due before them, so none can use up every budget.
  void Unpark() {
    for (TimerNode*& node : parked_) {
      if (node != nullptr) queue_.Insert(*node, now_);
      node = nullptr;
    }
    parked_.clear();
  }

  void Fire(TimerNode& node) {
    MarkUnarmed(node);
    if (node.fire_ != nullptr) {
      node.fire_(node);
    } else {
      running_ = static_cast<detail::CallbackNode*>(&node);
      running_->callback();
      FinishRun();
    }
  }

  void FinishRun() noexcept {
    detail::CallbackNode* node = std::exchange(running_, nullptr);
    if (node != nullptr && !node->armed()) pool_.Release(*node);
  }

  std::size_t size_ = 0;
  bool dispatching_ = false;
  TimePoint now_;  // Of the latest HandleTimeout().
  detail::CallbackNode* running_ = nullptr;
  std::vector<TimerNode*> parked_;  // Armed by a callback and due already. Null if cancelled.
  Queue queue_;
  detail::CallbackPool pool_;  // Last, because callbacks may use the timer as they are destroyed.
};

}  // namespace idlegate
