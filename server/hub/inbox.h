// Gathers the workers' events, so that the control loop wakes once for many.
#pragma once

#include <atomic>
#include <functional>
#include <mutex>
#include <vector>

#include "server/net/alarm.h"
#include "server/worker/observer.h"

namespace idlegate {

// The first event after a lull is taken at once, and those that follow it in batches. Presence
// needs each open and close, so nothing is dropped: back-pressure bounds messages, and a
// backlog stops the accepts.
class Inbox {
 public:
  // Each batch wakes the control loop and every sink, which costs as much as hundreds of events.
  static constexpr Duration kGather = std::chrono::milliseconds(15);
  // Senders pause when the inbox is full of messages, so those are taken more often.
  static constexpr Duration kGatherMessages = std::chrono::milliseconds(5);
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
  std::vector<SessionEvent>
      spare_;  // An empty buffer for the next batch, so workers seldom allocate.
  std::atomic<size_t> message_bytes_ = 0;

  mutable std::mutex mutex_;
  std::vector<SessionEvent> waiting_;
  bool tick_due_ = false;  // A tick is scheduled, so Push() need not wake the loop.
};

}  // namespace idlegate
