#include <idlegate/triggers.h>
#include <sys/timerfd.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <system_error>

namespace idlegate::detail {

std::span<epoll_event> EpollWait(int epoll_fd, std::span<epoll_event> events, int milliseconds) {
  const int ready =
      ::epoll_wait(epoll_fd, events.data(), static_cast<int>(events.size()), milliseconds);
  if (ready >= 0) return events.first(ready);
  if (errno == EINTR) return {};
  throw std::system_error(errno, std::system_category(), "epoll_wait");
}

// On Linux, steady_clock is CLOCK_MONOTONIC.
Alarm::Alarm()
    : descriptor_(::timerfd_create(CLOCK_MONOTONIC, TFD_NONBLOCK | TFD_CLOEXEC), "timerfd_create") {
}

void Alarm::Set(TimePoint time) {
  if (time == set_for_) return;
  itimerspec setting{};
  if (time != TimePoint::max()) {
    // Zero would disarm the timerfd, and a negative time is refused.
    const Duration since_boot = std::max(time.time_since_epoch(), Duration(1));
    const auto seconds = std::chrono::floor<std::chrono::seconds>(since_boot);
    setting.it_value.tv_sec = seconds.count();
    setting.it_value.tv_nsec = std::chrono::nanoseconds(since_boot - seconds).count();
  }
  if (::timerfd_settime(fd(), TFD_TIMER_ABSTIME, &setting, nullptr) != 0) {
    throw std::system_error(errno, std::system_category(), "timerfd_settime");
  }
  set_for_ = time;
  ++rearms_;
}

void Alarm::Acknowledge() noexcept {
  if (descriptor_.Clear()) set_for_ = TimePoint::max();
}

}  // namespace idlegate::detail
