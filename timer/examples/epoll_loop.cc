// An epoll loop that adds timers of 1, 2 and 3 seconds and cancels the third.
#include <idlegate/timer.h>
#include <idlegate/triggers.h>
#include <sys/epoll.h>
#include <unistd.h>

#include <array>
#include <cstdio>

int main() {
  using namespace std::chrono_literals;
  const int epoll_fd = epoll_create1(EPOLL_CLOEXEC);
  idlegate::Timer timer;

  timer.AddTimeout(1s, [] { std::puts("one second"); });
  timer.AddTimeout(2000, [] { std::puts("two seconds"); });
  const idlegate::TimerHandle third = timer.AddTimeout(3s, [] { std::puts("three seconds"); });
  timer.DelTimeout(third);

  std::array<epoll_event, 64> events{};
  while (!timer.empty()) {
    for (const epoll_event& event : idlegate::EpollWait(timer, epoll_fd, events)) {
      std::printf("descriptor %d is ready\n", event.data.fd);
    }
    timer.HandleTimeout();
  }
  close(epoll_fd);
}
