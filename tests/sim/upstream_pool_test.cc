#include "server/upstream/upstream_pool.h"

#include <doctest/doctest.h>

#include <map>
#include <string>

namespace idlegate::sim {
namespace {

using namespace std::chrono_literals;

const TimePoint kNoon(12h);
const std::vector<HostPort> kThree{{"127.0.0.1", 1}, {"127.0.0.1", 2}, {"::1", 3}};

int PortChosen(UpstreamPool& pool, Balance balance, TimePoint now = kNoon,
               std::string_view key = "") {
  return pool.Choose(balance, key, {}, now)->address.port;
}

TEST_CASE("least_connections fills the emptiest backend") {
  UpstreamPool pool(kThree);
  for (int i = 0; i < 6; ++i) CHECK(PortChosen(pool, Balance::kLeastConnections) == i % 3 + 1);
  pool.Release(1);
  CHECK(PortChosen(pool, Balance::kLeastConnections) == 2);
}

TEST_CASE("a failed backend is set aside for longer each time, and one session tries it again") {
  UpstreamPool pool(kThree);
  pool.Failed(0, kNoon);
  CHECK_FALSE(pool.Status()[0].up);
  CHECK(PortChosen(pool, Balance::kFirst, kNoon + 249ms) == 2);
  CHECK(PortChosen(pool, Balance::kFirst, kNoon + 250ms) == 1);
  CHECK(PortChosen(pool, Balance::kFirst, kNoon + 250ms) == 2);
  pool.Failed(0, kNoon + 250ms);
  CHECK(PortChosen(pool, Balance::kFirst, kNoon + 749ms) == 2);
  pool.Connected(0);
  CHECK(PortChosen(pool, Balance::kFirst, kNoon + 749ms) == 1);
}

TEST_CASE("hash spreads keys, and losing a backend moves only its own") {
  UpstreamPool whole(kThree);
  UpstreamPool reduced({kThree[2], kThree[0]});
  std::map<int, int> counts;
  for (int i = 0; i < 900; ++i) {
    const std::string key = "meter-" + std::to_string(i);
    const int port = PortChosen(whole, Balance::kHash, kNoon, key);
    ++counts[port];
    if (port != 2) CHECK(PortChosen(reduced, Balance::kHash, kNoon, key) == port);
  }
  for (int port = 1; port <= 3; ++port) CHECK(counts[port] == doctest::Approx(300).epsilon(0.2));
}

TEST_CASE("a name's new addresses take new sessions, and a failed lookup keeps the old") {
  UpstreamPool pool({{"backend.test", 1}});
  CHECK(pool.Resolving());
  CHECK_FALSE(pool.Choose(Balance::kFirst, "", {}, kNoon));
  const Address before = *Address::Parse("127.0.0.2", 1);
  const Address after = *Address::Parse("127.0.0.3", 1);
  pool.Resolved(0, {&before, 1});
  const auto live = pool.Choose(Balance::kFirst, "", {}, kNoon);
  pool.Resolved(0, {&after, 1});
  pool.Resolved(0, {});
  CHECK(pool.Choose(Balance::kFirst, "", {}, kNoon)->address == after);
  CHECK(pool.AddressOf(live->id) == before);
}

}  // namespace
}  // namespace idlegate::sim
