// A session driven by hand, with no worker and no sockets.
#include "server/session/session.h"

#include <doctest/doctest.h>

#include "tests/session/fake_host.h"

namespace idlegate::test {
namespace {

using enum Side;

class Driven {
 public:
  explicit Driven(const std::string& keys) : policy_(PolicyOf("protocol: line, " + keys)) {
    Restore(Session::Accepted(1, {}, kStart));
    session->TransportReady(step(), {});
  }

  Step& step() { return step_.emplace(session->BeginStep(policy_, host, output_, host.now)); }
  void Restore(Session::State state) { session.emplace(std::move(state)); }
  void Reads(Side from, std::string bytes) { session->Receive(step(), from, bytes); }
  std::string TakeOutput(Side to) { return std::exchange(host.peers[to].got, {}); }
  // The client has sent a line, and its upstream has it.
  void Establish() {
    Reads(kClient, "hello\n");
    session->UpstreamConnected(step());
    REQUIRE(TakeOutput(kUpstream) == "hello\n");
    host.TakeCalls();
  }
  void RunFor(Duration time) {
    const TimePoint end = host.now + time;
    while (!session->lifecycle().released() && session->NextDeadline(step()) <= end) {
      host.now = session->NextDeadline(step());
      session->Check(step());
    }
    host.now = end;
  }
  [[nodiscard]] Phase phase() const { return session->lifecycle().phase(); }

  FakeHost host;
  std::optional<Session> session;

 private:
  Policy policy_;
  OutputBatches output_;
  std::optional<Step> step_;
};

const std::string kRelayed =
    "upstream: '127.0.0.1:9000', heartbeat: {ping: PING, pong: PONG}, goodbye: BYE, "
    "timeouts: {heartbeat: 3s}";
const std::string kNamed =
    ", identity: {from: first_frame, trust_client: true, duplicates: refuse}";

TEST_CASE(
    "a connection opens and dials when its client speaks or has stayed, and is else a probe") {
  Driven d(kRelayed);
  d.RunFor(999ms);
  CHECK(d.host.TakeCalls().empty());
  SUBCASE("it speaks") {
    d.Reads(kClient, "hello\n");
    CHECK(d.host.TakeCalls() == "open, dial");
  }
  SUBCASE("it stays") {
    d.RunFor(1ms);
    CHECK(d.host.TakeCalls() == "open, dial");
  }
  SUBCASE("it leaves") {
    d.session->End(d.step(), kClient, StreamEnd::kClean);
    CHECK(d.host.TakeCalls() == "probe, finish client, release client");
    CHECK(d.session->lifecycle().released());
  }
}

TEST_CASE("a named client passes the hook and the claim, and opens once it has an upstream") {
  Driven d(kRelayed + kNamed + ", auth: {url: 'http://127.0.0.1:1/'}");
  CHECK(d.phase() == Phase::kGreeting);
  d.Reads(kClient, "ann\n");
  CHECK(d.phase() == Phase::kAuthorizing);
  d.session->Authorized(d.step(), {.admitted = true});
  CHECK(d.phase() == Phase::kClaiming);
  CHECK(d.host.TakeCalls() == "authorize, claim");
  CHECK(d.TakeOutput(kUpstream).empty());
  d.session->Claimed(d.step(), true);
  CHECK(d.host.TakeCalls() == "dial");
  SUBCASE("the dial succeeds") {
    d.session->UpstreamConnected(d.step());
    CHECK(d.host.TakeCalls() == "open");
    CHECK(d.TakeOutput(kUpstream) == "ann\n");
  }
  SUBCASE("the dial fails") {
    d.session->DialFailed(d.step(), {CloseReason::kUpstreamUnreachable});
    CHECK(d.host.TakeCalls() ==
          "drop claim, open unreached, upstream_unreachable, finish client, release upstream");
  }
}

TEST_CASE("a client that hangs up while its upstream is dialled drops its claim, once") {
  Driven d(kRelayed + kNamed);
  d.Reads(kClient, "ann\n");
  d.session->Claimed(d.step(), true);
  d.session->End(d.step(), kClient, StreamEnd::kClean);
  d.session->Reconsider(d.step());
  CHECK(d.host.TakeCalls() == "claim, dial, finish upstream, drop claim");
}

TEST_CASE("heartbeats stop at the session, and a pong waits for the end of the upstream's frame") {
  Driven d(kRelayed);
  d.Establish();
  d.Reads(kUpstream, "half");
  d.Reads(kClient, "one\nPI");
  d.Reads(kClient, "NG\ntwo\n");
  CHECK(d.TakeOutput(kUpstream) == "one\ntwo\n");
  CHECK(d.TakeOutput(kClient) == "half");
  d.Reads(kUpstream, " a line\n");
  CHECK(d.TakeOutput(kClient) == " a line\nPONG\n");
}

TEST_CASE("a FIN ends one direction, and the reason names the side that finished first") {
  Driven d(kRelayed);
  d.Establish();
  d.session->End(d.step(), kUpstream, StreamEnd::kClean);
  CHECK(d.host.TakeCalls() == "finish client");
  d.Reads(kClient, "late\n");
  CHECK(d.TakeOutput(kUpstream) == "late\n");
  d.session->End(d.step(), kClient, StreamEnd::kClean);
  CHECK(d.host.TakeCalls() == "finish upstream, upstream_closed, release client, release upstream");
}

TEST_CASE("a farewell waits for the end of a frame, and a frame that never ends is a reset") {
  Driven d(kRelayed);
  d.Establish();
  d.Reads(kUpstream, "half");
  d.RunFor(3s);
  CHECK(d.host.TakeCalls() == "heartbeat_timeout, finish upstream");
  SUBCASE("it ends") {
    d.Reads(kUpstream, " a line\nanother half");
    CHECK(d.TakeOutput(kClient) == "half a line\nBYE\n");
  }
  SUBCASE("it does not") {
    d.RunFor(5s);
    CHECK(d.host.TakeCalls() == "reset client, release upstream");
  }
}

TEST_CASE("a side is paused while its data waits for the other") {
  Driven d(kRelayed);
  d.Establish();
  d.host.peers[kUpstream].buffered = 64 << 10;
  d.Reads(kClient, "more\n");
  CHECK_FALSE(d.session->WantsInput(d.step(), kClient));
  CHECK(d.session->WantsInput(d.step(), kUpstream));
  --d.host.peers[kUpstream].buffered;
  d.session->Reconsider(d.step());
  CHECK(d.session->WantsInput(d.step(), kClient));
}

TEST_CASE("a verdict publishes what a waiting sender holds, or resets it and says so") {
  Driven d("messages: event, timeouts: {heartbeat: 3s}");
  d.host.log_has_room = false;
  d.Reads(kClient, "one\ntwo\n");
  CHECK(d.session->lifecycle().client().awaits_room());
  std::string expected = "kicked: messages that it had sent were left unread, reset client";
  SUBCASE("the log's reserve has room") {
    expected = "message one, message two, kicked, finish client, release client";
  }
  SUBCASE("more is unread") {
    d.host.peers[kClient].unread = 4;
    expected = "message one, message two, " + expected;
  }
  SUBCASE("the reserve is full too") { d.host.log_has_reserve = false; }
  d.session->Close(d.step(), {CloseReason::kKicked});
  CHECK(d.host.TakeCalls() == "open, " + expected);
}

TEST_CASE("a saved session goes on where it stood") {
  Driven d(kRelayed);
  d.Establish();
  d.Reads(kUpstream, "half");
  d.Reads(kClient, "PING\nPI");
  d.RunFor(2s);
  d.Restore(d.session->Save());
  CHECK(d.session->BrokenInvariant().empty());
  d.Reads(kUpstream, "\n");
  CHECK(d.TakeOutput(kClient) == "half\nPONG\n");
  d.RunFor(999ms);
  CHECK(d.host.TakeCalls().empty());
  d.RunFor(1ms);
  CHECK(d.host.TakeCalls().starts_with("heartbeat_timeout: waiting for "));
}

TEST_CASE("a state that no session could be in is recognised") {
  Driven d(kRelayed);
  d.Establish();
  Session::State state = d.session->Save();
  SUBCASE("closing with no teardown") { state.lifecycle.phase = Phase::kClosing; }
  SUBCASE("open before it ran") { state.lifecycle.phase = Phase::kGreeting; }
  SUBCASE("no admission") { state.registration.status = Registration::Status::kUnreported; }
  SUBCASE("released too soon") { state.lifecycle.sides[kUpstream].link = Link::kReleased; }
  SUBCASE("a FIN from nowhere") { state.lifecycle.sides[kClient].sending = Sending::kFinished; }
  SUBCASE("a FIN kept back") { state.lifecycle.sides[kClient].receiving = Receiving::kEnded; }
  d.Restore(state);
  CHECK_FALSE(d.session->BrokenInvariant().empty());
}

const std::string kHolding =
    "upstream: '127.0.0.1:9000', heartbeat: {ping: PING, pong: PONG}, timeouts: {heartbeat: 1h}, "
    "reconnect: {within: 10s, replay: 1}";

void TakeNextUpstream(Driven& d) {
  d.session->Redial(d.step());
  d.session->UpstreamConnected(d.step());
}

TEST_CASE("the next upstream gets the login, what the last never acknowledged, and what is held") {
  Driven d(kHolding);
  d.Establish();
  d.Reads(kClient, "one\ntwo\n");
  REQUIRE(d.TakeOutput(kUpstream) == "one\ntwo\n");
  d.host.undelivered.unacknowledged = 2;
  d.session->End(d.step(), kUpstream, StreamEnd::kUnreachable);
  CHECK(d.host.TakeCalls() == "reset upstream, queue first");
  d.Reads(kClient, "PING\nthree\n");
  CHECK(d.TakeOutput(kClient) == "PONG\n");
  TakeNextUpstream(d);
  CHECK(d.TakeOutput(kUpstream) == "hello\ntwo\nthree\n");
  CHECK(d.host.TakeCalls() == "dial, moved unclean");
}

TEST_CASE("a held client is given up after within, unless it only waits for its turn") {
  Driven d(kHolding);
  d.Establish();
  d.session->End(d.step(), kUpstream, StreamEnd::kClean);
  d.RunFor(9999ms);
  CHECK(d.session->held());
  d.host.any_up = true;
  d.RunFor(1min);
  CHECK(d.session->held());
  d.host.any_up = false;
  d.RunFor(1s);
  CHECK(d.host.TakeCalls().find("upstream_unreachable") != std::string::npos);
}

TEST_CASE("a second close straight after a replay stands, unless the backend went down") {
  Driven d(kHolding);
  d.Establish();
  d.session->End(d.step(), kUpstream, StreamEnd::kClean);
  TakeNextUpstream(d);
  bool stays = false;
  SUBCASE("it is up") {}
  SUBCASE("it is down") {
    d.host.motive = Backends::Motive::kWentDown;
    stays = true;
  }
  d.session->End(d.step(), kUpstream, StreamEnd::kClean);
  CHECK(d.session->held() == stays);
}

TEST_CASE("a planned move waits for a reply, and for a session that still has a reason to move") {
  Driven d(kHolding);
  d.Establish();
  d.host.backend_standing = Backends::Standing::kDraining;
  d.session->CloseAt(d.host.now, CloseReason::kUpstreamDrained);
  d.RunFor(2s);
  CHECK(d.host.TakeCalls().empty());
  std::string expected = "finish upstream";
  SUBCASE("the drain goes on") {}
  SUBCASE("it is called off") {
    d.host.backend_standing = Backends::Standing::kInService;
    expected.clear();
  }
  d.Reads(kUpstream, "welcome\n");
  d.RunFor(200ms);
  CHECK(d.host.TakeCalls() == expected);
}

TEST_CASE("a session whose opening could not be kept ends with its upstream") {
  Driven d(kHolding);
  d.host.may_keep = false;
  d.Establish();
  d.session->End(d.step(), kUpstream, StreamEnd::kClean);
  CHECK(d.host.TakeCalls() == "finish client");
}

}  // namespace
}  // namespace idlegate::test
