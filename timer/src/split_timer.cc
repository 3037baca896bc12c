#include <idlegate/split_timer.h>

#include <stdexcept>
#include <utility>

namespace idlegate {
namespace {

// The local deadline of a timer that waits on the shared thread. It is not max(), so that a
// refresh to "never" can be told from it.
constexpr TimePoint kAway = TimePoint::max() - Duration(1);

// Takes a timer off the shared thread when its local half is cancelled or destroyed.
struct SharedHalf {
  explicit SharedHalf(TimerThread& shared) : thread(shared) {}
  // NOLINTNEXTLINE(bugprone-exception-escape): only a lack of memory could throw.
  ~SharedHalf() { thread.DelTimeout(handle); }

  TimerThread& thread;
  RemoteHandle handle;
};

}  // namespace

SplitTimer::SplitTimer(TimerThread& shared, Delay threshold)
    : shared_(shared), threshold_(threshold.length()) {
  if (threshold_ < Duration::zero()) {
    throw std::invalid_argument("idlegate: a split timer's threshold cannot be negative");
  }
}

TimerHandle SplitTimer::AddTimeout(Deadline when, Callback callback) {
  Callback::RequireTarget(callback);
  if (when.time() <= Deadline(threshold_).time() || when.time() >= kAway) {
    return timer_.AddTimeout(when, std::move(callback));
  }
  return AddLongTimeout(when.time(), std::move(callback));
}

TimerHandle SplitTimer::AddLongTimeout(TimePoint when, Callback callback) {
  auto half = std::make_unique<SharedHalf>(shared_);
  RemoteHandle& remote = half->handle;
  const TimerHandle local = timer_.AddTimeout(
      kAway, [half = std::move(half), callback = std::move(callback)]() mutable { callback(); });
  const auto come_home = [this, local, when] {
    if (timer_.DeadlineOf(local) == kAway) timer_.Refresh(local, when);
  };
  const auto post_home = [home = std::weak_ptr(mailbox_)](Callback task) {
    if (const auto mailbox = home.lock()) mailbox->Post(std::move(task));
  };
  try {
    remote = shared_.AddTimeout(when - threshold_, come_home, post_home);
  } catch (...) {
    timer_.DelTimeout(local);
    throw;
  }
  return local;
}

}  // namespace idlegate
