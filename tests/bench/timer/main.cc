// Prints a Markdown table for each workload. Usage: timer_bench [WORKLOAD [ENTRANT]], where each
// argument is a part of a name, such as "10000 equal" and "nodes".
#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdio>
#include <exception>
#include <string_view>

#include "workload.h"

namespace idlegate::bench {
namespace {

constexpr std::array kColumns{&Costs::add, &Costs::refresh, &Costs::cancel, &Costs::expire,
                              &Costs::cycle};

// As many trials as fit in the time, and at least one.
Costs Median(const Entrant& entrant, const Workload& workload) {
  constexpr Milliseconds kTime{600};
  constexpr std::size_t kMostTrials = 41;
  std::vector<Costs> trials;
  const auto start = CpuTime();
  do {
    trials.push_back(entrant.measure(workload));
  } while (trials.size() < kMostTrials && CpuTime() - start < kTime);
  Costs median{};
  for (const auto column : kColumns) {
    std::ranges::sort(trials, {}, column);
    median.*column = trials[(trials.size() - 1) / 2].*column;
  }
  return median;
}

std::string Rounded(double value) { return fmt::format("{:.{}f}", value, value < 10 ? 1 : 0); }

void PrintTable(const Workload& workload, std::string_view filter) {
  const std::vector<Entrant> peers{{"libev", MeasureLibev},
                                   {"libuv", MeasureLibuv},
                                   {"libevent", MeasureLibevent},
                                   {"libevent, common timeout", MeasureLibeventCommon, true},
                                   {"plain multimap", MeasurePlainMultimap}};
  const auto enters = [&](const Entrant& entrant) {
    return entrant.name.find(filter) != std::string::npos &&
           (workload.equal || !entrant.needs_equal_delays);
  };
  fmt::print("| ns per timer | add | refresh | cancel | expire | cycle |\n");
  fmt::print("|---|--:|--:|--:|--:|--:|\n");
  Costs best{INFINITY, INFINITY, INFINITY, INFINITY, INFINITY};
  for (const Entrant& peer : peers) {
    if (!enters(peer)) continue;
    const Costs costs = Median(peer, workload);
    fmt::print("| {} |", peer.name);
    for (const auto column : kColumns) {
      best.*column = std::min(best.*column, costs.*column);
      fmt::print(" {} |", Rounded(costs.*column));
    }
    fmt::print("\n");
  }
  for (const Entrant& ours : OurEntrants()) {
    if (!enters(ours)) continue;
    const Costs costs = Median(ours, workload);
    fmt::print("| **{}** |", ours.name);
    for (const auto column : kColumns) {
      const double ratio = best.*column / costs.*column;
      const std::string note = std::isinf(ratio) ? "" : fmt::format(" ({}×)", Rounded(ratio));
      fmt::print(" {}{} |", Rounded(costs.*column), note);
    }
    fmt::print("\n");
  }
}

void Run(std::string_view workload_filter, std::string_view entrant_filter) {
  const auto run = [&](std::size_t timers, std::size_t per_turn, bool equal, bool shuffled) {
    const std::string name =
        fmt::format("{} {} delays, {} pool, {} per turn", timers, equal ? "equal" : "random",
                    shuffled ? "shuffled" : "ordered", per_turn);
    if (name.find(workload_filter) == std::string::npos) return;
    fmt::print("#### {}\n\n", name);
    PrintTable(Workload(timers, per_turn, equal, shuffled), entrant_filter);
    fmt::print("\n");
    std::fflush(stdout);
  };
  for (const std::size_t timers : {10'000, 1'000'000}) {
    for (const bool equal : {true, false}) {
      for (const bool shuffled : {false, true}) run(timers, 1000, equal, shuffled);
    }
  }
  run(10'000, 10, true, true);
}

}  // namespace
}  // namespace idlegate::bench

int main(int argc, char** argv) {
  try {
    idlegate::bench::Run(argc > 1 ? argv[1] : "", argc > 2 ? argv[2] : "");
  } catch (const std::exception& error) {
    std::fprintf(stderr, "timer_bench: %s\n", error.what());
    return 1;
  }
}
