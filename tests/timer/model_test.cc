// Drives every queue with seeded random calls, also from callbacks, against a list of deadlines.
#include <doctest/doctest.h>
#include <idlegate/timer.h>
#include <idlegate/timer/heap_queue.h>
#include <idlegate/timer/hybrid_queue.h>
#include <idlegate/timer/skip_list_queue.h>
#include <idlegate/timer/wheel_queue.h>

#include <array>
#include <functional>
#include <memory>
#include <optional>
#include <random>
#include <vector>

namespace idlegate {
namespace {

using namespace std::chrono_literals;

struct Thrown {};

// Even entries use their embedded node, and odd ones a handle.
struct ModelEntry : TimerNode {
  ModelEntry() : TimerNode([](TimerNode& node) { static_cast<ModelEntry&>(node).on_fire(); }) {}

  std::function<void()> on_fire;
  TimerHandle handle;
  TimerHandle stale;
  std::optional<TimePoint> expected;
  bool armed_late = false;  // For a time that had come, so that its order is not promised.
  int armed_in_pass = -1;
};

template <class TimerType>
class Model {
 public:
  Model(TimerType& timer, Duration resolution, unsigned seed)
      : timer_(timer), resolution_(resolution), random_(seed), entries_(seed % 2 ? 400 : 24) {
    constexpr std::array<Duration, 4> kStarts{0ns, -3s, 1234567891234567ns, -24h * 365 * 200};
    now_ = TimePoint(kStarts[seed / 2 % kStarts.size()]);
    for (std::size_t i = 0; i < entries_.size(); ++i) entries_[i].on_fire = [this, i] { Fired(i); };
  }

  void Run() {
    for (int round = 0; round < 150; ++round) {
      for (std::size_t calls = Below(entries_.size() / 2); calls > 0; --calls) Mutate(AnyEntry());
      if (Below(10) == 0) Crowd();
      const TimePoint next = timer_.NextDeadline();
      now_ = Below(2) == 0 && next < now_ + 1h ? std::max(now_, next) : now_ + AnyDelay(5);
      Pass(Below(4) == 0 ? 1 + Below(5) : TimerType::kNoBudget);
    }
    // Jumping from one NextDeadline() to the next must reach every timer that is left.
    mutating_ = false;
    for (int jumps = 0; timer_.NextDeadline() != TimePoint::max(); ++jumps) {
      REQUIRE(jumps < 10'000);
      now_ = std::max(now_, timer_.NextDeadline());
      Pass(TimerType::kNoBudget);
    }
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      REQUIRE(entries_[i].expected.value_or(TimePoint::max()) == TimePoint::max());
      Cancel(i);
    }
    REQUIRE(timer_.empty());
    REQUIRE(callbacks_.use_count() == 1);
    REQUIRE(fired_ > 100);
  }

 private:
  std::size_t Below(std::size_t bound) { return random_() % bound; }
  std::size_t AnyEntry() { return Below(entries_.size()); }

  Duration AnyDelay(std::size_t scales) {
    constexpr std::array<Duration, 7> kScales{1ns, 2ms, 20ms, 700ms, 100s, 20h, 24h * 400};
    return Duration(Below(kScales[Below(scales)].count()));
  }

  void Mutate(std::size_t i) {
    const std::size_t choice = Below(20);
    if (choice < 5) return Cancel(i);
    if (choice == 5) return Arm(i, now_ - AnyDelay(5));
    if (choice == 6) return Arm(i, TimePoint::max());
    if (choice == 7) {
      REQUIRE_FALSE(timer_.DelTimeout(entries_[i].stale));
      REQUIRE_FALSE(timer_.Refresh(entries_[i].stale, now_));
      return;
    }
    Arm(i, now_ + AnyDelay(7));
  }

  // Fills one bucket and then thins it, to make it grow, compact and shrink.
  void Crowd() {
    const TimePoint when = now_ + AnyDelay(5);
    for (std::size_t i = 0; i < entries_.size() * 2; ++i) {
      const std::size_t entry = AnyEntry();
      Cancel(entry);
      Arm(entry, when);
    }
    const std::size_t keep_one_in = 1 + Below(40);
    for (std::size_t i = 0; i < entries_.size(); ++i) {
      if (Below(keep_one_in) != 0) Cancel(i);
    }
  }

  void Arm(std::size_t i, TimePoint when) {
    ModelEntry& entry = entries_[i];
    if (i % 2 == 0) {
      timer_.Refresh(entry, when);
    } else if (timer_.Refresh(entry.handle, when)) {
      REQUIRE((entry.expected || running_ == i));
    } else {
      REQUIRE_FALSE(entry.expected);
      entry.stale = entry.handle;
      entry.handle = timer_.AddTimeout(when, [this, i, held = callbacks_] { Fired(i); });
    }
    // A timer that was due anyway may still run in this pass.
    if (!entry.expected) entry.armed_in_pass = running_ ? pass_ : -1;
    entry.armed_late = when <= now_ + resolution_;
    entry.expected = when;
  }

  void Cancel(std::size_t i) {
    ModelEntry& entry = entries_[i];
    const bool cancelled = i % 2 == 0 ? timer_.DelTimeout(entry) : timer_.DelTimeout(entry.handle);
    REQUIRE(cancelled == entry.expected.has_value());
    entry.expected.reset();
  }

  void Fired(std::size_t i) {
    ModelEntry& entry = entries_[i];
    REQUIRE(entry.expected);
    REQUIRE(*entry.expected <= now_);
    REQUIRE(entry.armed_in_pass != pass_);
    REQUIRE_FALSE(entry.armed());
    if (!entry.armed_late) {
      REQUIRE(*entry.expected + resolution_ >= latest_fired_);
      latest_fired_ = std::max(latest_fired_, *entry.expected);
    }
    entry.expected.reset();
    ++fired_;
    if (!mutating_) return;
    running_ = i;
    for (std::size_t calls = Below(4); calls > 0; --calls) Mutate(Below(3) == 0 ? i : AnyEntry());
    running_.reset();
    if (Below(50) == 0) throw Thrown();
  }

  void Pass(std::size_t budget) {
    ++pass_;
    const std::size_t before = fired_;
    const bool has_work = timer_.NextDeadline() <= now_;
    bool complete = false;
    try {
      const std::size_t ran = timer_.HandleTimeout(now_, budget);
      REQUIRE(ran == fired_ - before);
      REQUIRE(ran <= budget);
      REQUIRE((has_work || ran == 0));
      complete = ran < budget;
    } catch (const Thrown&) {
      REQUIRE(has_work);
    }
    CheckPending(complete);
  }

  void CheckPending(bool complete) {
    std::size_t armed = 0;
    TimePoint earliest = TimePoint::max();
    TimePoint earliest_left_behind = TimePoint::max();
    for (const ModelEntry& entry : entries_) {
      if (!entry.expected) continue;
      ++armed;
      earliest = std::min(earliest, *entry.expected);
      if (!entry.armed_late) earliest_left_behind = std::min(earliest_left_behind, *entry.expected);
    }
    REQUIRE(timer_.size() == armed);
    if (complete) REQUIRE(earliest_left_behind > now_ - resolution_);
    if (earliest == TimePoint::max()) return;
    REQUIRE(timer_.NextDeadline() <= std::max(earliest, now_) + resolution_);
  }

  TimerType& timer_;
  Duration resolution_;
  std::mt19937_64 random_;
  std::vector<ModelEntry> entries_;
  std::shared_ptr<int> callbacks_ = std::make_shared<int>();  // Counts the ones that exist.
  TimePoint now_;
  TimePoint latest_fired_ = TimePoint::min();
  std::optional<std::size_t> running_;
  std::size_t fired_ = 0;
  int pass_ = 0;
  bool mutating_ = true;
};

template <class TimerType, class... Tick>
void CheckModel(Duration resolution, Tick... tick) {
  for (unsigned seed = 0; seed < 8; ++seed) {
    CAPTURE(seed);
    TimerType timer(tick...);
    Model(timer, resolution, seed).Run();
  }
}

TEST_CASE("the multimap follows the model") { CheckModel<Timer>(1ms); }
TEST_CASE("the heap follows the model") { CheckModel<HeapTimer>(0ns); }
TEST_CASE("the skip list follows the model") { CheckModel<SkipListTimer>(1ms); }

TEST_CASE("the wheel follows the model") {
  for (const Duration tick : std::array<Duration, 3>{1ns, 1ms, 70ms}) {
    CheckModel<WheelTimer>(tick, tick);
  }
}

TEST_CASE("the hybrid follows the model") {
  CheckModel<HybridTimer>(1ms);
  CheckModel<HybridTimer>(1ms, 3us);
}

TEST_CASE("a tick must be positive") {
  CHECK_THROWS_AS(WheelTimer(0ms), std::invalid_argument);
  CHECK_THROWS_AS(HybridTimer(-1ms), std::invalid_argument);
}

TEST_CASE_TEMPLATE("the ends of the clock do not wrap", TimerType, Timer, HeapTimer, WheelTimer,
                   SkipListTimer, HybridTimer) {
  TimerType timer;
  timer.AddTimeout(TimePoint::max(), [] { FAIL("max() came"); });
  CHECK(timer.WaitTime(TimePoint::min()) == -1);
  timer.AddTimeout(TimePoint::min(), [] {});
  CHECK(timer.HandleTimeout(TimePoint::min()) == 1);
  timer.AddTimeout(TimePoint::max() - 1s, [] {});
  CHECK(timer.WaitTime(TimePoint::min()) == INT_MAX);
  CHECK(timer.HandleTimeout(TimePoint::max()) == 1);
  CHECK(timer.size() == 1);
}

}  // namespace
}  // namespace idlegate
