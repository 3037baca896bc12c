// One thread that keeps time for the whole program and hands due callbacks to its workers.
#pragma once

#include <idlegate/mailbox.h>
#include <idlegate/triggers.h>

#include <functional>
#include <thread>

namespace idlegate {

// Every member may be called from any thread.
class TimerThread {
 public:
  // Called on the timer thread with a task, which it should pass to a worker. It must not throw,
  // and while it blocks, other timers wait.
  using Executor = std::function<void(Callback task)>;

  // With no executor, callbacks run on the timer thread, under the same two rules.
  explicit TimerThread(Executor executor = nullptr);

  // Joins the thread and destroys pending callbacks. Tasks that were handed over stay valid.
  // Must not be called on the timer thread.
  ~TimerThread();

  RemoteHandle AddTimeout(Deadline when, Callback callback);
  RemoteHandle AddTimeout(Deadline when, Callback callback, Executor executor);

  // As Mailbox::DelTimeout(). It succeeds until a worker starts the callback, so also while the
  // task waits in that worker's queue.
  bool DelTimeout(const RemoteHandle& handle) { return mailbox_.DelTimeout(handle); }

 private:
  void Run();

  Executor executor_;
  Timer timer_;
  Mailbox mailbox_{timer_};
  TimerfdTrigger<MultimapQueue> trigger_{timer_};
  bool stopping_ = false;  // The timer thread only.
  std::thread thread_;
};

}  // namespace idlegate
