#include "server/upstream/upstream_pool.h"

#include <doctest/doctest.h>

#include <map>
#include <string>

namespace idlegate::sim {
namespace {

using namespace std::chrono_literals;
using Motive = Backends::Motive;
using enum Health::Fault;

const TimePoint kNoon(12h);
const std::vector<HostPort> kThree{{"127.0.0.1", 1}, {"127.0.0.1", 2}, {"::1", 3}};

struct Pool : UpstreamPool {
  explicit Pool(const std::vector<HostPort>& upstreams) { Name(upstreams, kNoon - 1h); }

  void Name(const std::vector<HostPort>& upstreams, TimePoint now) {
    ListenerConfig listener;
    listener.upstreams = upstreams;
    Configure(listener, now);
  }

  // The port of the backend that a client gets, and is served by unless it only `waits`.
  int Serve(Balance balance, TimePoint now = kNoon, std::string_view key = "", bool waits = false) {
    const int port = Choose(balance, key, {}, now, last).value().address.port;
    if (!waits) Served(last, now);
    return port;
  }
  int Try(Balance balance, TimePoint now) { return Serve(balance, now, "", true); }

  Lease last;
};

TEST_CASE("least_connections fills the emptiest backend, also one that a reload adds") {
  Pool pool({kThree[0], kThree[1]});
  for (int i = 0; i < 6; ++i) CHECK(pool.Serve(Balance::kLeastConnections) == i % 2 + 1);
  pool.Release(pool.last);
  CHECK(pool.Serve(Balance::kLeastConnections) == 2);
  pool.Name({kThree[1], kThree[2]}, kNoon);
  for (int i = 0; i < 3; ++i) CHECK(pool.Serve(Balance::kLeastConnections) == 3);
  CHECK(pool.Status().at(2).state == UpstreamState::kRemoved);
  CHECK(pool.Status().at(2).connections == 3);
}

TEST_CASE("a backend that keeps a client waiting gets no more for now") {
  Pool pool({kThree[0], kThree[1]});
  CHECK(pool.Try(Balance::kLeastConnections, kNoon) == 1);
  UpstreamPool::Lease waiting = pool.last;
  for (int i = 0; i < 5; ++i) CHECK(pool.Serve(Balance::kLeastConnections, kNoon + 100ms) == 2);
  pool.Release(waiting);
  CHECK(pool.Serve(Balance::kLeastConnections, kNoon + 100ms) == 1);
}

TEST_CASE("a failed backend is set aside for longer each time, and one session tries it again") {
  Pool pool(kThree);
  pool.Try(Balance::kFirst, kNoon);
  UpstreamPool::Lease first = pool.last;
  pool.Failed(first, kNoon, kUnreachable, "refused");
  CHECK(pool.Status()[0].state == UpstreamState::kDown);
  CHECK(pool.Try(Balance::kFirst, kNoon + 249ms) == 2);
  CHECK(pool.Try(Balance::kFirst, kNoon + 250ms) == 1);
  CHECK(pool.Try(Balance::kFirst, kNoon + 250ms) == 2);
  pool.Failed(first, kNoon + 250ms, kUnreachable, "refused");
  CHECK(pool.Try(Balance::kFirst, kNoon + 749ms) == 2);
  pool.Served(first, kNoon + 749ms);
  CHECK(pool.Try(Balance::kFirst, kNoon + 749ms) == 1);
}

TEST_CASE("hash spreads keys, and losing a backend moves only its own") {
  Pool whole(kThree);
  Pool reduced({kThree[2], kThree[0]});
  std::map<int, int> counts;
  for (int i = 0; i < 900; ++i) {
    const std::string key = "meter-" + std::to_string(i);
    const int port = whole.Serve(Balance::kHash, kNoon, key);
    ++counts[port];
    if (port != 2) CHECK(reduced.Serve(Balance::kHash, kNoon, key) == port);
  }
  for (int port = 1; port <= 3; ++port) CHECK(counts[port] == doctest::Approx(300).epsilon(0.2));
}

TEST_CASE("a name's new addresses take new sessions, and its drain follows it") {
  Pool pool({{"backend.test", 1}});
  CHECK(pool.Resolving());
  CHECK_FALSE(pool.Choose(Balance::kFirst, "", {}, kNoon, pool.last));
  const Address before = *Address::Parse("127.0.0.2", 1);
  const Address after = *Address::Parse("127.0.0.3", 1);
  pool.Resolved("backend.test", {&before, 1}, kNoon);
  pool.Serve(Balance::kFirst);
  const UpstreamPool::Lease live = pool.last;
  pool.Resolved("backend.test", {&after, 1}, kNoon);
  pool.Resolved("backend.test", {}, kNoon);
  CHECK(pool.Choose(Balance::kFirst, "", {}, kNoon, pool.last)->address == after);
  CHECK(pool.AddressOf(live) == before);
  CHECK(pool.StandingOf(live) == Backends::Standing::kInService);

  CHECK(pool.SetDraining("backend.test:1", true, kNoon));
  pool.Resolved("backend.test", {&before, 1}, kNoon);
  CHECK_FALSE(pool.AnyUp());
  CHECK(pool.SetDraining("127.0.0.2:1", false, kNoon));
  CHECK(pool.AnyUp());
}

TEST_CASE("a probe that never met the fault does not clear it") {
  Health health;
  health.Failed(kNoon, kBadAnswer, "it answered 503");
  health.ProbeEnded(kNoon + 1s, false, "");
  CHECK_FALSE(health.up());
  health.ProbeEnded(kNoon + 2s, false, "Connection refused");
  health.ProbeEnded(kNoon + 3s, false, "");
  CHECK(health.up());
}

TEST_CASE("only a check undoes a failed check") {
  Health health;
  health.ProbeEnded(kNoon, true, "it answered 503");
  CHECK_FALSE(health.WorthTrying(kNoon + 1h));
  CHECK_FALSE(health.Served(kNoon + 1s));
  health.ProbeEnded(kNoon + 2s, true, "");
  CHECK(health.up());
}

TEST_CASE("a backend is probed only while it is in doubt") {
  Health health;
  health.Ended(kNoon, 10);
  CHECK(health.NextProbe(kOff) == kNever);
  CHECK(health.MotiveAt(kNoon) == Motive::kUnknown);
  CHECK(health.NextProbe(kOff) == kNoon + 500ms);
  health.ProbeEnded(kNoon + 500ms, false, "");
  CHECK(health.MotiveAt(kNoon) == Motive::kDecided);
  CHECK(health.NextProbe(kOff) == kNever);

  for (int left = 9; left > 5; --left) health.Ended(kNoon + 1s, left);
  CHECK(health.NextProbe(kOff) == kNoon + 1500ms);
  health.ProbeEnded(kNoon + 1500ms, false, "");
  CHECK(health.MotiveAt(kNoon + 1s) == Motive::kEndedAll);
  health.ProbeEnded(kNoon + 2s, false, "Connection refused");
  CHECK(health.MotiveAt(kNoon + 1s) == Motive::kWentDown);
}

TEST_CASE("no second has more redials than the rate, and timers that run late do not slow it") {
  RedialPace pace;
  pace.set_rate(1000);
  int taken = 0;
  for (TimePoint now = kNoon; now < kNoon + 1s; now += 2ms) {
    while (pace.Take(now, false) == now) ++taken;
  }
  CHECK(taken <= 1000);
  CHECK(taken >= 990);
}

TEST_CASE("an urgent redial goes before an idle one that asks first") {
  RedialPace pace;
  pace.set_rate(10);
  REQUIRE(pace.Take(kNoon, false) == kNoon);
  const TimePoint next = pace.Take(kNoon, true);
  CHECK(pace.Take(next, false) > next);
  CHECK(pace.Take(next + 1ms, true) == next + 1ms);
}

}  // namespace
}  // namespace idlegate::sim
