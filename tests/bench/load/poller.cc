#include "tests/bench/load/poller.h"

#include <sys/epoll.h>

#include <algorithm>
#include <array>
#include <system_error>

namespace idlegate::bench {

int Check(int result, const char* what) {
  if (result < 0) throw std::system_error(errno, std::generic_category(), what);
  return result;
}

Poller::Poller() : epoll_(Check(epoll_create1(0), "epoll_create1")) {}

void Poller::Watch(int fd, Watcher& watcher) {
  epoll_event event{.events = EPOLLIN | EPOLLOUT | EPOLLRDHUP | EPOLLET, .data = {.ptr = &watcher}};
  Check(epoll_ctl(epoll_.get(), EPOLL_CTL_ADD, fd, &event), "epoll_ctl");
}

void Poller::Turn(Clock::duration patience) {
  const int64_t nanoseconds = std::max<int64_t>(std::chrono::nanoseconds(patience).count(), 0);
  const timespec timeout{nanoseconds / std::nano::den, nanoseconds % std::nano::den};
  std::array<epoll_event, 256> events;
  const int count = epoll_pwait2(epoll_.get(), events.data(), events.size(), &timeout, nullptr);
  for (int i = 0; i < count; ++i) {
    static_cast<Watcher*>(events[i].data.ptr)->OnReady(events[i].events);
  }
}

}  // namespace idlegate::bench
