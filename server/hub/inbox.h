// Gathers the workers' events, so that the control loop wakes once for many.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <vector>

#include "server/net/alarm.h"
#include "server/worker/observer.h"

namespace idlegate {

// The first event after a lull is taken at once, and those that follow it every kGather. Presence
// needs each open and close, so nothing is dropped: back-pressure bounds messages, and a
// backlog stops the accepts.
class Inbox {
 public:
  static constexpr Duration kGather = std::chrono::milliseconds(5);
  static constexpr size_t kBacklog = size_t{1} << 18;

  // It starts closed.
  Inbox(EventLoop& loop, std::function<void(std::vector<SessionEvent>&)> take);

  // These three are for any thread.
  void Push(std::vector<SessionEvent>& events);
  [[nodiscard]] size_t message_bytes() const { return message_bytes_; }
  [[nodiscard]] size_t size() const;

  // Calls `take` with what waits, if anything does and the inbox is open.
  void Drain();
  void Open();
  void Close() { open_ = false; }
  [[nodiscard]] bool open() const { return open_; }

 private:
  void Tick();

  EventLoop& loop_;
  std::function<void(std::vector<SessionEvent>&)> take_;
  Alarm next_tick_;
  bool open_ = false;
  std::atomic<size_t> message_bytes_ = 0;

  mutable std::mutex mutex_;
  std::vector<SessionEvent> waiting_;
  bool tick_due_ = false;  // The loop will look without being woken.
};

}  // namespace idlegate
