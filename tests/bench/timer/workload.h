// The work that every timer under comparison does, and the clock that they all see.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <stdexcept>
#include <string>
#include <vector>

namespace idlegate::bench {

using Milliseconds = std::chrono::milliseconds;

// What clock_gettime() returns in this program, to every library in it. It moves only between
// turns of the loop. epoll_wait() returns at once, so no figure holds a system call.
extern Milliseconds simulated_now;

// The thread's real processor time.
std::chrono::nanoseconds CpuTime();

// Every timer's callback counts itself here.
inline std::size_t fired = 0;

inline constexpr Milliseconds kEqualDelay{30'000};
inline constexpr Milliseconds kShortestDelay{20'000};
inline constexpr Milliseconds kLongestDelay{60'000};

struct Step {
  std::uint32_t timer;
  std::int32_t delay_ms;
};

struct Workload {
  Workload(std::size_t timers, std::size_t per_turn, bool equal, bool shuffled);

  std::size_t timers;
  std::size_t per_turn;  // Operations in one turn of the loop. A turn is a millisecond.
  bool equal;
  bool shuffled;
  // Each names every timer once.
  std::vector<Step> adds, refreshes, cancels, warm_up_cancels;
};

// Nanoseconds per timer.
struct Costs {
  double add, refresh, cancel, expire, cycle;
};

// A Contestant is built from a Workload, and has:
//   void Turn(F work)    One turn of its loop: reads the clock, calls `work`, runs due timers.
//   void Add(Step), void Refresh(Step), void Cancel(Step)
template <class Contestant>
class Trial {
 public:
  explicit Trial(const Workload& workload) : workload_(workload), contestant_(workload) {}

  Costs Run() {
    // Peers get their timers' memory before the trial, so nobody is charged for page faults.
    Add();
    Each<&Contestant::Cancel>(workload_.warm_up_cancels);

    Costs costs{};
    costs.add = Time([&] { Add(); });
    costs.expire = Time([&] { Expire(); });
    Add();
    costs.refresh = Time([&] { Each<&Contestant::Refresh>(workload_.refreshes); });
    costs.cancel = Time([&] { Each<&Contestant::Cancel>(workload_.cancels); });
    costs.cycle = Time([&] { Cycle(); });
    return costs;
  }

 private:
  // Two of these pass the first deadline, so a timer that defers its refreshes pays for them.
  static constexpr Milliseconds kHeartbeatInterval{17'000};

  [[nodiscard]] std::int64_t Turns() const {
    return static_cast<std::int64_t>(workload_.timers / workload_.per_turn);
  }

  template <class Work>
  double Time(Work work) {
    const auto start = CpuTime();
    work();
    return static_cast<double>((CpuTime() - start).count()) / static_cast<double>(workload_.timers);
  }

  template <auto operation>
  [[gnu::noinline]] void Each(const std::vector<Step>& steps) {
    for (const Step* turn = steps.data(); turn != steps.data() + steps.size();) {
      const Step* const end = turn + workload_.per_turn;
      simulated_now += Milliseconds(1);
      contestant_.Turn([this, turn, end] {
        for (const Step* step = turn; step != end; ++step) {
          (contestant_.*operation)(*step);
          asm volatile("" ::: "memory");  // Nothing is kept in registers for the next operation.
        }
      });
      turn = end;
    }
  }

  void Add() { Each<&Contestant::Add>(workload_.adds); }

  void Wait(Milliseconds length) {
    const Milliseconds start = simulated_now;
    for (std::int64_t turn = 1; turn <= Turns(); ++turn) {
      simulated_now = start + length * turn / Turns();
      contestant_.Turn([] {});
    }
  }

  // Lets every timer run, and checks that none did too soon and that none is left.
  void Expire() {
    const Milliseconds shortest = workload_.equal ? kEqualDelay : kShortestDelay;
    const Milliseconds longest = workload_.equal ? kEqualDelay : kLongestDelay;
    simulated_now += shortest - Milliseconds(Turns());
    contestant_.Turn([] {});
    if (fired != 0) throw std::runtime_error("a timer fired early");
    Wait(longest - shortest + Milliseconds(Turns() + 1));
    if (fired != workload_.timers) throw std::runtime_error("a timer did not fire exactly once");
    fired = 0;
  }

  void Cycle() {
    Add();
    for (const auto* heartbeats : {&workload_.refreshes, &workload_.cancels}) {
      Wait(kHeartbeatInterval);
      Each<&Contestant::Refresh>(*heartbeats);
    }
    Expire();
  }

  const Workload& workload_;
  Contestant contestant_;
};

template <class Contestant>
Costs Measure(const Workload& workload) {
  return std::make_unique<Trial<Contestant>>(workload)->Run();
}

struct Entrant {
  std::string name;
  Costs (*measure)(const Workload&);
  bool needs_equal_delays = false;
};

// libev and libevent define the same names, so each library has its own file.
std::vector<Entrant> OurEntrants();
Costs MeasureLibev(const Workload& workload);
Costs MeasureLibuv(const Workload& workload);
Costs MeasureLibevent(const Workload& workload);
Costs MeasureLibeventCommon(const Workload& workload);
Costs MeasurePlainMultimap(const Workload& workload);

}  // namespace idlegate::bench
