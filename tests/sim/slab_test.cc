#include "server/net/slab.h"

#include <doctest/doctest.h>

#include <array>
#include <vector>

#include "tests/sim/random.h"

namespace idlegate::sim {
namespace {

struct Tagged : InSlab<Tagged> {
  explicit Tagged(uint64_t tag) { words.fill(tag); }

  std::array<uint64_t, 27> words{};
};

TEST_CASE("no two objects of a slab overlap, in whatever order they come and go") {
  Random random(3);
  std::vector<std::pair<uint64_t, std::unique_ptr<Tagged>>> live;
  for (uint64_t step = 0; step < 20'000; ++step) {
    if (live.empty() || random.OneIn(10) != (step / 2500 % 2 == 0)) {
      live.emplace_back(step, std::make_unique<Tagged>(step));
      continue;
    }
    std::swap(live[random.Between(0, live.size() - 1)], live.back());
    REQUIRE(live.back().second->words == Tagged(live.back().first).words);
    live.pop_back();
  }
}

}  // namespace
}  // namespace idlegate::sim
