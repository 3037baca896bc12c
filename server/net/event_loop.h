// One thread's epoll loop, with its Timer and its eventfd mailbox.
#pragma once

#include <idlegate/mailbox.h>
#include <idlegate/timer.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <set>
#include <unordered_map>

#include "server/net/kernel.h"

namespace idlegate {

// Only Post(), Stop() and mailbox() may be used from other threads.
class EventLoop {
 public:
  using Handler = std::function<void(uint32_t epoll_events)>;

  // Takes the events of descriptors that are too many for a Handler each.
  class Driver {
   public:
    // Its tokens, given to Kernel::Watch(), are below this.
    static constexpr uint64_t kTokenLimit = uint64_t{1} << 63;

    // Comes for all of a turn's events before the first OnEvent(), so that cache misses overlap.
    virtual void Prefetch(uint64_t token) = 0;
    virtual void OnEvent(uint64_t token, uint32_t epoll_events) = 0;
    // Ends a turn. Returns whether work is left, so that the loop must not sleep.
    virtual bool EndTurn(bool timers_due) = 0;
    // How long to let events gather before the next turn looks at them.
    virtual Duration GatherDelay() = 0;

   protected:
    ~Driver() = default;
  };

  explicit EventLoop(std::unique_ptr<Kernel> kernel = Kernel::Linux());

  // Starts watching `fd`, or replaces its events and handler. While epoll has no room for it, it is
  // polled instead, and its events come some milliseconds late. Throws std::system_error only for
  // a descriptor that can never be watched.
  void Watch(int fd, uint32_t epoll_events, Handler handler);
  // Call it before closing `fd`. A handler may unwatch any descriptor, its own included.
  void Unwatch(int fd);
  void set_driver(Driver* driver) { driver_ = driver; }

  template <typename Task>
  void Post(Task&& task) {
    mailbox_.Post(std::forward<Task>(task));
  }

  void Run();
  // Run() returns after the work posted so far, and may then be called again.
  void Stop();
  // Waits for events or the next deadline, and handles them.
  void Turn();

  [[nodiscard]] TimePoint Now() { return kernel_->Now(); }
  [[nodiscard]] Kernel& kernel() { return *kernel_; }
  [[nodiscard]] Timer& timer() { return timer_; }
  [[nodiscard]] Mailbox& mailbox() { return mailbox_; }
  // When the current turn's wait ended.
  [[nodiscard]] TimePoint turn_started() const { return turn_started_; }

 private:
  struct Watcher {
    uint64_t token;
    uint32_t events;
    std::shared_ptr<Handler> handler;
  };

  void PollOverflow();
  void PollOverflowSoon();
  size_t Wait(std::span<epoll_event> events);
  void Dispatch(const epoll_event& event);

  std::unique_ptr<Kernel> kernel_;
  Timer timer_;
  Mailbox mailbox_{timer_};
  std::unordered_map<int, Watcher> watchers_;
  std::set<int> overflow_;  // Those of `watchers_` that epoll had no room for.
  bool overflow_poll_due_ = false;
  Driver* driver_ = nullptr;
  TimePoint turn_started_;
  uint32_t generation_ = 0;
  bool work_left_ = false;
  bool stopping_ = false;
};

}  // namespace idlegate
