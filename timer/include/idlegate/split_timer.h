// A loop's own timer for short delays, with the long ones kept on a shared TimerThread.
#pragma once

#include <idlegate/mailbox.h>
#include <idlegate/timer_thread.h>

#include <chrono>
#include <memory>

namespace idlegate {

// For use by one thread, whose loop drives timer() and drains mailbox(). Every callback runs on
// that thread. The TimerThread must outlive this object.
class SplitTimer {
 public:
  // Throws std::invalid_argument if the threshold is negative.
  explicit SplitTimer(TimerThread& shared, Delay threshold = std::chrono::seconds(60));

  // A deadline further off than the threshold waits on the shared thread until it is that near.
  // The handle is one of timer()'s, to cancel or refresh there; a refreshed timer stays local.
  TimerHandle AddTimeout(Deadline when, Callback callback);

  [[nodiscard]] Timer& timer() { return timer_; }
  [[nodiscard]] Mailbox& mailbox() { return *mailbox_; }

 private:
  TimerHandle AddLongTimeout(TimePoint when, Callback callback);

  TimerThread& shared_;
  Duration threshold_;
  Timer timer_;
  // Shared, because the timer thread may be posting to it while this object is destroyed.
  std::shared_ptr<Mailbox> mailbox_ = std::make_shared<Mailbox>(timer_);
};

}  // namespace idlegate
