// Each trigger on the real clock: every timer runs, none early, and the loop does not spin.
#include <doctest/doctest.h>
#include <idlegate/mailbox.h>
#include <idlegate/triggers.h>

#include "tests/timer/readable.h"

#include <array>
#include <system_error>

namespace idlegate {
namespace {

using namespace std::chrono_literals;

// Timers at odd fractions of a millisecond, a third of them then refreshed.
class Punctuality {
 public:
  static constexpr int kTimers = 60;

  Punctuality() {
    for (int i = 0; i < kTimers; ++i) {
      TimePoint& deadline = deadlines_[i];
      deadline = Timer::GetCurrentTime() + i * 1370us;
      const TimerHandle handle = timer.AddTimeout(deadline, [this, &deadline] {
        CHECK(Timer::GetCurrentTime() >= deadline);
        ++ran;
      });
      if (i % 3 == 0) timer.Refresh(handle, deadline += 7700us);
    }
  }

  Timer timer;
  int ran = 0;

 private:
  std::array<TimePoint, kTimers> deadlines_;
};

TEST_CASE("the epoll timeout is never early") {
  const detail::CounterDescriptor epoll(::epoll_create1(EPOLL_CLOEXEC), "epoll_create1");
  std::array<epoll_event, 4> events{};
  Punctuality test;
  while (!test.timer.empty()) {
    CHECK(EpollWait(test.timer, epoll.fd(), events).empty());
    CHECK(Timer::GetCurrentTime() >= test.timer.NextDeadline());
    test.timer.HandleTimeout();
  }
  CHECK(test.ran == Punctuality::kTimers);

  Mailbox mailbox(test.timer);
  epoll_event readable{EPOLLIN, {}};
  REQUIRE(::epoll_ctl(epoll.fd(), EPOLL_CTL_ADD, mailbox.fd(), &readable) == 0);
  mailbox.Post([] {});
  CHECK(EpollWait(test.timer, epoll.fd(), events).size() == 1);
  CHECK_THROWS_AS(EpollWait(test.timer, -1, events), std::system_error);
}

TEST_CASE("the timerfd is never early") {
  Punctuality test;
  TimerfdTrigger trigger(test.timer);
  while (!test.timer.empty()) {
    REQUIRE(Readable(trigger.fd(), kEventually));
    CHECK(Timer::GetCurrentTime() >= test.timer.NextDeadline());
    trigger.HandleTimeout();
  }
  CHECK(test.ran == Punctuality::kTimers);
  CHECK_FALSE(Readable(trigger.fd(), 0));
}

TEST_CASE("sleeping is never early") {
  Punctuality test;
  test.timer.AddTimeout(TimePoint::max(), [] {});
  RunBySleeping(test.timer);
  CHECK(test.ran == Punctuality::kTimers);
}

TEST_CASE("the timerfd is re-armed only when the earliest deadline changes") {
  Timer timer;
  TimerfdTrigger trigger(timer);
  const TimerHandle first = timer.AddTimeout(1h, [] {});
  for (int i = 0; i < 100; ++i) {
    timer.AddTimeout(2h, [] {});
    timer.Refresh(first, 90min);
    trigger.Sync();
  }
  CHECK(trigger.rearms() == 1);
  timer.DelTimeout(first);
  trigger.Sync();
  CHECK(trigger.rearms() == 2);
}

TEST_CASE("the timerfd comes back for what a budget or an exception left") {
  Timer timer;
  timer.AddTimeout(TimePoint(), [] {});
  timer.AddTimeout(TimePoint(), [] { throw std::runtime_error("failed"); });
  timer.AddTimeout(TimePoint(), [] {});
  TimerfdTrigger trigger(timer);
  REQUIRE(Readable(trigger.fd(), kEventually));
  CHECK(trigger.HandleTimeout(1) == 1);
  REQUIRE(Readable(trigger.fd(), kEventually));
  CHECK_THROWS_AS(trigger.HandleTimeout(), std::runtime_error);
  REQUIRE(Readable(trigger.fd(), kEventually));
  CHECK(trigger.HandleTimeout() == 1);
}

}  // namespace
}  // namespace idlegate
