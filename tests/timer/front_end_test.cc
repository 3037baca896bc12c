// The promises of the timer's interface, on a fake clock.
#include <doctest/doctest.h>
#include <idlegate/timer.h>

#include <array>
#include <cmath>
#include <functional>
#include <memory>
#include <string>
#include <vector>

namespace idlegate {
namespace {

using namespace std::chrono_literals;

constexpr TimePoint kStart(1000s + 123456ns);

std::shared_ptr<void> OnDestruction(const std::function<void()>& action) {
  return {nullptr, [action](void*) { action(); }};
}

TEST_CASE("a lone timer runs at its deadline, to the nanosecond") {
  Timer timer;
  CHECK(timer.WaitTime(kStart) == -1);
  timer.AddTimeout(kStart + 1500us, [] {});
  CHECK(timer.NextDeadline() == kStart + 1500us);
  CHECK(timer.WaitTime(kStart) == 2);
  CHECK(timer.WaitTime(kStart + 1h) == 0);
  CHECK(timer.HandleTimeout(kStart + 1500us - 1ns) == 0);
  CHECK(timer.HandleTimeout(kStart + 1500us) == 1);
  CHECK(timer.NextDeadline() == TimePoint::max());
}

TEST_CASE("equal deadlines run in the order of adding, across budgets") {
  Timer timer;
  std::string order;
  for (const char name : std::string("abcde"))
    timer.AddTimeout(kStart, [&, name] { order += name; });
  CHECK(timer.HandleTimeout(kStart, 0) == 0);
  CHECK(timer.HandleTimeout(kStart, 2) == 2);
  CHECK(timer.WaitTime(kStart) == 0);
  CHECK(timer.HandleTimeout(kStart) == 3);
  CHECK(order == "abcde");
}

TEST_CASE("a budget also bounds the moving of refreshed timers") {
  Timer timer;
  for (int i = 0; i < 5000; ++i) timer.Refresh(timer.AddTimeout(kStart, [] {}), kStart + 1s);
  CHECK(timer.HandleTimeout(kStart, 10) == 0);
  CHECK(timer.NextDeadline() == kStart);
  CHECK(timer.HandleTimeout(kStart, 10) == 0);
  CHECK(timer.NextDeadline() == kStart + 1s);
}

TEST_CASE("a delay may be any duration or plain milliseconds, and none wraps") {
  const TimePoint before = Timer::GetCurrentTime();
  const TimePoint plain = Deadline(250).time();
  CHECK(plain >= before + 250ms);
  CHECK(plain <= Timer::GetCurrentTime() + 250ms);
  CHECK(Delay(1.5s).length() == 1500ms);
  CHECK(Delay(std::chrono::duration<int, std::pico>(1)).length() == 1ns);
  CHECK(Deadline(UINT64_MAX).time() == TimePoint::max());
  CHECK(Deadline(std::chrono::hours::max()).time() == TimePoint::max());
  CHECK(Deadline(Duration::max()).time() == TimePoint::max());
  CHECK(Deadline(std::chrono::duration<double>(NAN)).time() == TimePoint::max());
  CHECK(Deadline(INT64_MIN).time() < before);
  using Hour = std::chrono::time_point<std::chrono::steady_clock, std::chrono::hours>;
  CHECK(Deadline(Hour::max()).time() == TimePoint::max());
}

TEST_CASE("stale, default and foreign handles touch nothing") {
  Timer timer;
  const TimerHandle cancelled = timer.AddTimeout(kStart, [] {});
  CHECK(timer.DelTimeout(cancelled));
  const TimerHandle live = timer.AddTimeout(kStart, [] {});
  const TimerHandle foreign = Timer().AddTimeout(kStart, [] {});
  for (const TimerHandle handle : {cancelled, TimerHandle(), foreign}) {
    CHECK_FALSE(timer.DelTimeout(handle));
    CHECK_FALSE(timer.Refresh(handle, kStart + 1s));
    CHECK_FALSE(timer.DeadlineOf(handle));
  }
  CHECK(timer.DeadlineOf(live) == kStart);
  CHECK(timer.HandleTimeout(kStart) == 1);
  CHECK_FALSE(timer.DelTimeout(live));
}

TEST_CASE("a timer that re-adds itself with no delay starves neither the loop nor other timers") {
  Timer timer;
  std::function<void()> again = [&] { timer.AddTimeout(TimePoint::min(), again); };
  again();
  bool other_ran = false;
  timer.AddTimeout(kStart - 1s, [&] { other_ran = true; });
  CHECK(timer.HandleTimeout(kStart, 1) == 1);
  CHECK(timer.HandleTimeout(kStart, 1) == 1);
  CHECK(other_ran);
  CHECK(timer.WaitTime(kStart) == 0);
  CHECK(timer.HandleTimeout(kStart) == 1);
}

TEST_CASE("a node may be destroyed by its own callback") {
  struct Owned : TimerNode {
    Owned() : TimerNode([](TimerNode& node) { delete static_cast<Owned*>(&node); }) {}
  };
  static_assert(sizeof(TimerNode) <= 24);
  Timer timer;
  for (int i = 0; i < 100; ++i) timer.Refresh(*new Owned, kStart);
  CHECK(timer.HandleTimeout(kStart) == 100);
}

TEST_CASE("a callback that cancels itself keeps its captures until it returns") {
  Timer timer;
  bool destroyed = false;
  TimerHandle self;
  self = timer.AddPeriodic(kStart, 1s, [&, held = OnDestruction([&] { destroyed = true; })] {
    CHECK(timer.DelTimeout(self));
    CHECK_FALSE(timer.Refresh(self, kStart));
    CHECK_FALSE(destroyed);
  });
  timer.HandleTimeout(kStart);
  CHECK(destroyed);
  CHECK(timer.empty());
}

TEST_CASE("a callback's destructor may use the timer, even one that is being destroyed") {
  int destroyed = 0;
  {
    Timer timer;
    const TimerHandle victim = timer.AddTimeout(kStart, [] {});
    const auto cancel = [&timer, &destroyed, victim] {
      timer.DelTimeout(victim);
      ++destroyed;
    };
    timer.DelTimeout(timer.AddTimeout(kStart, [held = OnDestruction(cancel)] {}));
    CHECK(timer.empty());
    timer.AddTimeout(kStart, [held = OnDestruction(cancel)] {});
  }
  CHECK(destroyed == 2);
}

TEST_CASE("callbacks may be move-only and of any size") {
  Timer timer;
  int sum = 0;
  timer.AddTimeout(kStart, [&sum, one = std::make_unique<int>(1)] { sum += *one; });
  timer.AddTimeout(kStart, Callback([&sum, big = std::array<int, 99>{2}] { sum += big[0]; }));
  timer.AddPeriodic(kStart, 1s, [&sum, four = std::make_unique<int>(4)] { sum += *four; });
  timer.HandleTimeout(kStart);
  CHECK(sum == 7);
}

TEST_CASE("misuse is refused where it happens") {
  Timer timer;
  void (*null)() = nullptr;
  CHECK_THROWS_AS(timer.AddTimeout(kStart, null), std::invalid_argument);
  CHECK_THROWS_AS(timer.AddTimeout(kStart, Callback()), std::invalid_argument);
  CHECK_THROWS_AS(timer.AddPeriodic(1s, std::function<void()>()), std::invalid_argument);
  CHECK_THROWS_AS(timer.AddPeriodic(0s, [] {}), std::invalid_argument);
  CHECK(timer.empty());
  timer.AddTimeout(kStart, [&] { timer.HandleTimeout(kStart); });
  CHECK_THROWS_AS(timer.HandleTimeout(kStart), std::logic_error);
  CHECK(timer.HandleTimeout(kStart) == 0);
}

TEST_CASE("a periodic timer keeps its phase, and runs once for missed periods") {
  Timer timer;
  const TimerHandle job = timer.AddPeriodic(kStart, 10ms, [] {});
  for (int run = 0; run < 1000; ++run) {
    REQUIRE(timer.HandleTimeout(kStart + run * 10ms + 3ms) == 1);
  }
  CHECK(timer.NextDeadline() == kStart + 10s);
  CHECK(timer.HandleTimeout(kStart + 60s + 4ms) == 1);
  CHECK(timer.NextDeadline() == kStart + 60s + 10ms);
  timer.Refresh(job, kStart + 70s + 1ms);
  CHECK(timer.HandleTimeout(kStart + 70s + 5ms) == 1);
  CHECK(timer.NextDeadline() == kStart + 70s + 11ms);
}

TEST_CASE("a periodic timer survives its own exception, and a period that would wrap") {
  Timer timer;
  timer.AddPeriodic(kStart, Duration::max(), [] { throw std::runtime_error("failed"); });
  CHECK_THROWS_AS(timer.HandleTimeout(kStart), std::runtime_error);
  CHECK(timer.size() == 1);
  CHECK(timer.NextDeadline() == TimePoint::max());
}

}  // namespace
}  // namespace idlegate
