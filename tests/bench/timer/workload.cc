#include "workload.h"

#include <sys/epoll.h>
#include <sys/syscall.h>
#include <unistd.h>

#include <algorithm>
#include <ctime>
#include <random>

namespace idlegate::bench {

Milliseconds simulated_now{1'000'000};

std::chrono::nanoseconds CpuTime() {
  timespec time{};
  ::syscall(SYS_clock_gettime, CLOCK_THREAD_CPUTIME_ID, &time);
  return std::chrono::seconds(time.tv_sec) + std::chrono::nanoseconds(time.tv_nsec);
}

Workload::Workload(std::size_t count, std::size_t batch, bool equal_delays, bool shuffled_pool)
    : timers(count), per_turn(batch), equal(equal_delays), shuffled(shuffled_pool) {
  std::mt19937 random(1);
  std::uniform_int_distribution<std::int64_t> any(kShortestDelay.count(), kLongestDelay.count());
  const auto steps = [&](bool shuffle) {
    std::vector<Step> all;
    all.reserve(timers);
    for (std::uint32_t timer = 0; timer < timers; ++timer) {
      all.push_back({timer, static_cast<std::int32_t>(equal ? kEqualDelay.count() : any(random))});
    }
    if (shuffle) std::ranges::shuffle(all, random);
    return all;
  };
  adds = steps(shuffled);
  refreshes = steps(true);
  cancels = steps(true);
  warm_up_cancels = steps(shuffled);
  std::ranges::reverse(warm_up_cancels);
}

}  // namespace idlegate::bench

extern "C" {

int clock_gettime(clockid_t /*clock*/, timespec* time) noexcept {
  const std::int64_t milliseconds = idlegate::bench::simulated_now.count();
  *time = {milliseconds / 1000, milliseconds % 1000 * 1'000'000};
  return 0;
}

int epoll_wait(int /*epoll*/, epoll_event* /*events*/, int /*count*/, int /*timeout*/) { return 0; }

int epoll_pwait(int /*epoll*/, epoll_event* /*events*/, int /*count*/, int /*timeout*/,
                const sigset_t* /*mask*/) {
  return 0;
}

}  // extern "C"
