// Three ways for a thread to wait until its timer has work. None of them runs a timer early.
#pragma once

#include <idlegate/timer/basic_timer.h>
#include <idlegate/timer/descriptor.h>
#include <sys/epoll.h>

#include <cstddef>
#include <cstdint>
#include <span>
#include <thread>

namespace idlegate {
namespace detail {

std::span<epoll_event> EpollWait(int epoll_fd, std::span<epoll_event> events, int milliseconds);

// A timerfd that skips the system call if it is already set for the time asked.
class Alarm {
 public:
  Alarm();

  [[nodiscard]] int fd() const { return descriptor_.fd(); }
  [[nodiscard]] std::uint64_t rearms() const { return rearms_; }

  void Set(TimePoint time);
  void Acknowledge() noexcept;

 private:
  CounterDescriptor descriptor_;
  TimePoint set_for_ = TimePoint::max();
  std::uint64_t rearms_ = 0;
};

}  // namespace detail

// Waits for I/O or for the timer, and returns the events that are ready: none after a timeout or
// a signal. Handle them, then call HandleTimeout(). Throws std::system_error for a bad argument.
template <class Queue>
std::span<epoll_event> EpollWait(const BasicTimer<Queue>& timer, int epoll_fd,
                                 std::span<epoll_event> events) {
  return detail::EpollWait(epoll_fd, events, timer.WaitTime());
}

// One descriptor that stands for a whole timer, for a loop whose timeout is not yours to set or
// is too coarse. The timer must outlive it.
template <class Queue>
class TimerfdTrigger {
 public:
  // Throws std::system_error if no descriptor is left.
  explicit TimerfdTrigger(BasicTimer<Queue>& timer) : timer_(timer) { Sync(); }

  [[nodiscard]] int fd() const { return alarm_.fd(); }

  // Call it before the loop sleeps. It makes a system call only if the earliest deadline changed.
  void Sync() { alarm_.Set(timer_.NextDeadline()); }

  // Call it when fd() is readable. Runs the due timers, and syncs even if one of them throws.
  std::size_t HandleTimeout(std::size_t budget = BasicTimer<Queue>::kNoBudget) {
    alarm_.Acknowledge();
    std::size_t ran = 0;
    try {
      ran = timer_.HandleTimeout(timer_.GetCurrentTime(), budget);
    } catch (...) {
      Sync();
      throw;
    }
    Sync();
    return ran;
  }

  // How many system calls Sync() has made.
  [[nodiscard]] std::uint64_t rearms() const { return alarm_.rearms(); }

 private:
  BasicTimer<Queue>& timer_;
  detail::Alarm alarm_;
};

// For a thread with no I/O: sleeps between deadlines and runs the timers, until none is left that
// can come due.
template <class Queue>
void RunBySleeping(BasicTimer<Queue>& timer) {
  while (timer.NextDeadline() != TimePoint::max()) {
    std::this_thread::sleep_until(timer.NextDeadline());
    timer.HandleTimeout();
  }
}

}  // namespace idlegate
