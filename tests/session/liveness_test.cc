// The clocks of a running session, with no session around them.
#include "server/session/liveness.h"

#include <doctest/doctest.h>

#include "tests/session/fake_host.h"

namespace idlegate::test {
namespace {

class Clocks {
 public:
  explicit Clocks(const std::string& keys)
      : policy_(PolicyOf("protocol: line, messages: echo, " + keys)) {
    state.Enter(Phase::kRunning);
    liveness.StartRunning(kStart);
  }

  Step& At(Duration elapsed) {
    host.now = step_.now = kStart + elapsed;
    step_.timing = policy_.TimingFor(framing_, liveness.waits().overrides.get());
    return step_;
  }
  // Such as "idle_timeout at 10000 ms", as seen at that time.
  std::string VerdictAt(Duration elapsed) {
    const auto [at, reason] = liveness.NextVerdict(At(elapsed));
    if (at == kNever) return "none";
    return std::string(Name(reason)) + " at " + std::to_string((at - kStart) / 1ms) + " ms";
  }

  FakeHost host;
  Lifecycle state{Lifecycle::State()};
  Liveness liveness{Liveness::Accepted(kStart)};

 private:
  Policy policy_;
  ProtocolState framing_{};
  OutputBatches output_;
  Step step_{1, state, framing_, policy_, host, output_, kStart, {}};
};

const std::string kBeating = "heartbeat: {ping: PING, pong: PONG}, ";
const std::string kPinged =
    "heartbeat: {ping: PING, pong: PONG, interval: 1s}, timeouts: {heartbeat: 3s, write: 20s}";

TEST_CASE("heartbeats keep a client alive but not active") {
  Clocks c(kBeating + "timeouts: {heartbeat: 3s, idle: 10s}");
  CHECK(c.VerdictAt(0s) == "heartbeat_timeout at 3000 ms");
  c.liveness.ClientHeartbeat(kStart + 2s);
  CHECK(c.VerdictAt(2s) == "heartbeat_timeout at 5000 ms");
  c.liveness.ClientHeartbeat(kStart + 8s);
  CHECK(c.VerdictAt(8s) == "idle_timeout at 10000 ms");
}

TEST_CASE("the upstream's data puts off idle, but neither the heartbeat nor client_idle") {
  Clocks c(kBeating + "timeouts: {heartbeat: 3s, idle: 4s, client_idle: 5s}");
  c.liveness.DataMoved(kStart + 2s);
  CHECK(c.VerdictAt(2s) == "heartbeat_timeout at 3000 ms");
  c.liveness.ClientHeartbeat(kStart + 2900ms);
  CHECK(c.VerdictAt(2900ms) == "idle_timeout at 5000 ms");
}

TEST_CASE("a verdict comes at its deadline and not a nanosecond before") {
  Clocks c(kBeating + "timeouts: {heartbeat: 3s}");
  CHECK_FALSE(c.liveness.Judge(c.At(3s - 1ns)));
  CHECK(c.liveness.Judge(c.At(3s)) == CloseReason::kHeartbeatTimeout);
}

TEST_CASE("an unfinished frame counts once for each KiB") {
  Clocks c(kBeating + "timeouts: {heartbeat: 3s}");
  c.liveness.PartOfClientFrame(kStart + 1s, 1023);
  CHECK(c.VerdictAt(1s) == "heartbeat_timeout at 3000 ms");
  c.liveness.PartOfClientFrame(kStart + 2s, 1);
  c.liveness.PartOfClientFrame(kStart + 4s, 1023);
  CHECK(c.VerdictAt(4s) == "heartbeat_timeout at 5000 ms");
}

TEST_CASE("a paused client's clocks stop only while bytes of its own wait") {
  Clocks c(kBeating + "timeouts: {heartbeat: 3s}");
  c.state.Pause(Side::kClient);
  c.liveness.FollowClientPause(c.At(1s));
  CHECK(c.VerdictAt(1s) == "heartbeat_timeout at 3000 ms");
  c.host.peers[Side::kClient].unread = 1;
  c.liveness.FollowClientPause(c.At(2s));
  CHECK(c.VerdictAt(2s) == "none");
  c.state.Resume(Side::kClient);
  c.liveness.FollowClientPause(c.At(60s));
  CHECK(c.VerdictAt(60s) == "heartbeat_timeout at 61000 ms");
}

TEST_CASE("a late ping gets the usual time for its answer") {
  Clocks c(kPinged);
  CHECK(c.liveness.NextPing(c.At(0s), Side::kClient) == kStart + 1s);
  SUBCASE("within the loop's own lateness") {
    CHECK(c.liveness.BeginPing(c.At(1005ms), Side::kClient, false));
    CHECK(c.VerdictAt(1005ms) == "heartbeat_timeout at 3000 ms");
  }
  SUBCASE("after a stall") {
    CHECK_FALSE(c.liveness.Judge(c.At(10s)));
    CHECK(c.liveness.BeginPing(c.At(10s), Side::kClient, false));
    CHECK(c.VerdictAt(10s) == "heartbeat_timeout at 12000 ms");
  }
}

TEST_CASE("a ping behind a backlog is not asked while the client takes that backlog") {
  Clocks c(kPinged);
  SendProgress& queue = c.host.peers[Side::kClient].progress;
  queue.waiting = 100'000;
  c.liveness.WatchOutput(c.At(0s), Side::kClient);
  CHECK(c.liveness.BeginPing(c.At(1s), Side::kClient, false));
  SUBCASE("it does") {
    queue = {.acknowledged = 50'000, .waiting = 50'000};
    CHECK_FALSE(c.liveness.Judge(c.At(3s)));
    CHECK(c.VerdictAt(3s) == "heartbeat_timeout at 5000 ms");
  }
  SUBCASE("its host acknowledges nothing") {
    CHECK(c.liveness.Judge(c.At(3s)) == CloseReason::kHeartbeatTimeout);
  }
}

TEST_CASE("a client that is heard but takes no output has timeouts.write, or else ten minutes") {
  std::string write;
  std::string expected = "write_timeout at 600000 ms";
  SUBCASE("unset") {}
  SUBCASE("set") {
    write = ", write: 60s";
    expected = "write_timeout at 60000 ms";
  }
  Clocks c(kBeating + "timeouts: {heartbeat: 30s" + write + "}");
  c.host.peers[Side::kClient] = {.buffered = 1, .progress = {.waiting = 1, .window_closed = true}};
  c.liveness.WatchOutput(c.At(0s), Side::kClient);
  c.liveness.ClientHeartbeat(kStart + 590s);
  CHECK(c.VerdictAt(590s) == expected);
}

TEST_CASE("a half-close replaces the heartbeat with half_close, under the first side's name") {
  Clocks c(kBeating + "timeouts: {heartbeat: 3s, idle: off, half_close: 20s}");
  c.state.HalfClose(Side::kUpstream);
  CHECK(c.VerdictAt(0s) == "upstream_closed at 20000 ms");
}

TEST_CASE("the earliest order to close stands, and an overridden lifetime counts from its order") {
  Clocks c(kBeating + "timeouts: {heartbeat: 1h}");
  TimeoutOverrides overrides;
  overrides[kLifetimeOverride] = 10s;
  c.liveness.Override(kStart + 5s, overrides);
  CHECK(c.VerdictAt(5s) == "lifetime at 15000 ms");
  c.liveness.OrderClose({kStart + 7s, CloseReason::kKicked});
  c.liveness.OrderClose({kStart + 8s, CloseReason::kShed});
  CHECK(c.VerdictAt(5s) == "kicked at 7000 ms");
}

}  // namespace
}  // namespace idlegate::test
