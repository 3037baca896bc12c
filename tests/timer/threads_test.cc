// The mailbox and the three ways to use threads.
#include <doctest/doctest.h>
#include <idlegate/mailbox.h>
#include <idlegate/split_timer.h>
#include <idlegate/timer_thread.h>
#include <sys/eventfd.h>

#include "tests/timer/readable.h"

#include <array>
#include <atomic>
#include <future>
#include <string>
#include <thread>
#include <vector>

namespace idlegate {
namespace {

using namespace std::chrono_literals;

// A lost wake shows as a whole kEventually spent asleep.
template <class Done>
void LoopUntil(Timer& timer, TaskQueue& tasks, Done done) {
  while (!done()) {
    const int wait = timer.WaitTime();
    const bool timer_first = wait >= 0 && wait < kEventually;
    const bool woken = Readable(tasks.fd(), timer_first ? wait : kEventually);
    REQUIRE((woken || timer_first));
    if (woken) tasks.Drain();
    timer.HandleTimeout();
  }
}

TimerThread::Executor PostTo(TaskQueue& worker) {
  return [&worker](Callback task) { worker.Post(std::move(task)); };
}

TEST_CASE("posts share one wake, and one made during a drain waits for the next") {
  TaskQueue tasks;
  std::string order;
  tasks.Post([&] { tasks.Post([&] { order += 'c'; }); });
  tasks.Post([&] { order += 'a'; });
  tasks.Post([&] { order += 'b'; });
  eventfd_t wakes = 0;
  REQUIRE(::eventfd_read(tasks.fd(), &wakes) == 0);
  CHECK(wakes == 1);
  tasks.Drain();
  CHECK(order == "ab");
  CHECK(Readable(tasks.fd(), 0));
  tasks.Drain();
  CHECK(order == "abc");
  CHECK_FALSE(Readable(tasks.fd(), 0));
}

TEST_CASE("a task that throws loses no other, and a full queue counts what it refuses") {
  TaskQueue tasks;
  std::string order;
  CHECK(tasks.TryPost([] { throw std::runtime_error("failed"); }, 2));
  CHECK(tasks.TryPost([&] { order += 'a'; }, 2));
  CHECK_FALSE(tasks.TryPost([&] { order += 'x'; }, 2));
  CHECK(tasks.refused() == 1);
  CHECK_THROWS_AS(tasks.Drain(), std::runtime_error);
  CHECK(Readable(tasks.fd(), 0));
  tasks.Post([&] { order += 'b'; });
  tasks.Drain();
  CHECK(order == "ab");
}

TEST_CASE("a sleeping loop gets every post of every thread, in each thread's order") {
  constexpr int kPosts = 5000;
  Timer timer;
  Mailbox mailbox(timer);
  std::array<int, 3> seen{};
  std::vector<std::jthread> senders;
  senders.reserve(seen.size());
  for (int& count : seen) {
    senders.emplace_back([&mailbox, &count] {
      for (int i = 0; i < kPosts; ++i) {
        mailbox.Post([&count, i] { count += count == i ? 1 : 0; });
        if (i % 50 == 0) std::this_thread::sleep_for(10us);
      }
    });
  }
  LoopUntil(timer, mailbox, [&] { return seen == std::array{kPosts, kPosts, kPosts}; });
}

// Cancels race with deadlines. Each timer must run or be cancelled, and never both.
template <class Scheduler>
void RaceCancels(Scheduler& scheduler, Timer& timer, TaskQueue& loop) {
  constexpr int kTimers = 400;
  std::vector<int> outcomes(kTimers);
  int settled = 0;
  const auto settle = [&](int i) {
    ++outcomes[i];
    ++settled;
  };
  std::jthread other([&] {
    for (int i = 0; i < kTimers; ++i) {
      const TimePoint when = Timer::GetCurrentTime() + i % 20 * 20us;
      const RemoteHandle handle = scheduler.AddTimeout(when, [&settle, i, when] {
        CHECK(Timer::GetCurrentTime() >= when);
        settle(i);
      });
      if (i % 4 != 0) std::this_thread::sleep_for(100us);
      if (i % 7 != 0 && scheduler.DelTimeout(handle)) loop.Post([&settle, i] { settle(i); });
    }
  });
  LoopUntil(timer, loop, [&] { return settled >= kTimers; });
  other.join();
  loop.Drain();
  CHECK(outcomes == std::vector(kTimers, 1));
}

TEST_CASE("a cancel from another thread either wins or loses") {
  Timer timer;
  Mailbox mailbox(timer);
  SUBCASE("on a loop's own timer") {
    RaceCancels(mailbox, timer, mailbox);
    CHECK(timer.empty());
  }
  SUBCASE("on a timer thread") {
    TimerThread timers(PostTo(mailbox));
    RaceCancels(timers, timer, mailbox);
  }
}

TEST_CASE("a remote cancel frees the callback at once, and works only where the timer is") {
  Timer timer;
  Mailbox mailbox(timer);
  const auto held = std::make_shared<int>();
  const RemoteHandle handle = mailbox.AddTimeout(1h, [held] {});
  mailbox.Drain();
  CHECK_FALSE(Mailbox(timer).DelTimeout(handle));
  CHECK_FALSE(mailbox.DelTimeout({}));
  CHECK(mailbox.DelTimeout(handle));
  CHECK(held.use_count() == 1);
  CHECK_FALSE(mailbox.DelTimeout(handle));
  mailbox.Drain();
  CHECK(timer.empty());
}

TEST_CASE("a callback can be cancelled while it waits for a worker") {
  TaskQueue worker;
  TimerThread timers(PostTo(worker));
  const RemoteHandle handle = timers.AddTimeout(0ms, [] { FAIL("a cancelled callback ran"); });
  REQUIRE(Readable(worker.fd(), kEventually));
  CHECK(timers.DelTimeout(handle));
  worker.Drain();
}

TEST_CASE("a timer thread wakes for an earlier timer, and drops the rest when it ends") {
  const auto held = std::make_shared<int>();
  std::promise<bool> has_own_instance;
  {
    const Timer* mine = &Timer::GetInstance();
    TimerThread timers;
    timers.AddTimeout(1h, [held] {});
    timers.AddTimeout(1ms, [&] { has_own_instance.set_value(&Timer::GetInstance() != mine); });
    CHECK(has_own_instance.get_future().get());
    CHECK(&Timer::GetInstance() == mine);
  }
  CHECK(held.use_count() == 1);
}

TEST_CASE("a split timer's loop does not wake for a long timer, yet runs it") {
  TimerThread shared;
  SplitTimer split(shared, 10ms);
  Timer& timer = split.timer();
  const TimerHandle far = split.AddTimeout(1h, [] {});
  CHECK(timer.WaitTime() == INT_MAX);
  CHECK(timer.DelTimeout(far));

  const TimePoint start = Timer::GetCurrentTime();
  timer.DelTimeout(split.AddTimeout(start + 30ms, [] { FAIL("a cancelled callback ran"); }));
  timer.Refresh(split.AddTimeout(start + 30ms, [] { FAIL("it kept its old time"); }), 1h);
  int ran = 0;
  for (const TimePoint when : {start + 2ms, start + 80ms}) {
    split.AddTimeout(when, [&ran, when, loop = std::this_thread::get_id()] {
      CHECK(Timer::GetCurrentTime() >= when);
      CHECK(std::this_thread::get_id() == loop);
      ++ran;
    });
  }
  LoopUntil(timer, split.mailbox(), [&] { return ran == 2; });
  CHECK(timer.size() == 1);
}

TEST_CASE("a split timer may end while the shared thread is handing its timers back") {
  TimerThread shared;
  const auto held = std::make_shared<int>();
  for (int round = 0; round < 50; ++round) {
    SplitTimer split(shared, 0ms);
    for (int i = 0; i < 10; ++i) split.AddTimeout(i * 40us, [held] {});
    std::this_thread::sleep_for(round * 5us);
  }
  CHECK(held.use_count() == 1);
}

}  // namespace
}  // namespace idlegate
