// A timer that several threads can see, where one atomic step decides between run and cancel.
#pragma once

#include <idlegate/timer/callback.h>
#include <idlegate/timer/handle.h>

#include <atomic>
#include <memory>
#include <utility>

namespace idlegate {
namespace detail {

class RemoteTimeout {
 public:
  RemoteTimeout(const void* owner, Callback callback)
      : owner_(owner), callback_(std::move(callback)) {
    Callback::RequireTarget(callback_);
  }

  void Run() {
    if (Callback callback = Claim()) callback();
  }

  // Returns whether this prevented the run, and then has destroyed the callback.
  bool Cancel(const void* owner) { return owner == owner_ && Claim(); }

  [[nodiscard]] bool claimed() const { return claimed_.load(); }

  TimerHandle local;  // The timer's thread only.

 private:
  // Only the first caller gets the callback.
  Callback Claim() { return claimed_.exchange(true) ? Callback() : std::move(callback_); }

  const void* owner_;
  std::atomic<bool> claimed_{false};
  Callback callback_;
};

}  // namespace detail

// Names a timer that was added from any thread. Copyable, and harmless when stale.
using RemoteHandle = std::weak_ptr<detail::RemoteTimeout>;

}  // namespace idlegate
