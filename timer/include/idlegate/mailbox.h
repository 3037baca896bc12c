// Lets any thread post work to a loop, and add or cancel timers on that loop's timer.
#pragma once

#include <idlegate/timer.h>
#include <idlegate/timer/remote_handle.h>
#include <idlegate/timer/task_queue.h>

#include <concepts>
#include <memory>
#include <utility>

namespace idlegate {

// The loop watches fd() and calls Drain() when it is readable. The timer must outlive the mailbox.
template <class Queue>
class BasicMailbox : public TaskQueue {
 public:
  explicit BasicMailbox(BasicTimer<Queue>& timer) : timer_(timer) {}

  // Any thread. A delay counts from this call. The callback runs on the loop's thread.
  RemoteHandle AddTimeout(Deadline when, Callback callback) {
    return AddTimeout(when, std::move(callback), [](Callback task) { task(); });
  }

  // As above, but when the time comes the loop passes a task to `executor`, and the callback runs
  // wherever that task is run.
  template <std::invocable<Callback> Executor>
  RemoteHandle AddTimeout(Deadline when, Callback callback, Executor executor) {
    auto timeout = std::make_shared<detail::RemoteTimeout>(this, std::move(callback));
    auto hand_over = [timeout, executor = std::move(executor)]() mutable {
      executor([timeout] { timeout->Run(); });
    };
    Post([this, when, timeout, hand_over = std::move(hand_over)]() mutable {
      if (timeout->claimed()) return;
      timeout->local = timer_.AddTimeout(when, std::move(hand_over));
    });
    return timeout;
  }

  // Any thread; does not wait for the loop. True: the callback will never run, and has been
  // destroyed. False: it has started, and may still be running, or the handle is stale.
  bool DelTimeout(const RemoteHandle& handle) {
    const auto timeout = handle.lock();
    if (timeout == nullptr || !timeout->Cancel(this)) return false;
    Post([this, timeout] { timer_.DelTimeout(timeout->local); });
    return true;
  }

 private:
  BasicTimer<Queue>& timer_;
};

using Mailbox = BasicMailbox<MultimapQueue>;

}  // namespace idlegate
