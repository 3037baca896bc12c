// When a session is closed, and why, to the millisecond.
#include <algorithm>

#include "tests/sim/scenario.h"

namespace idlegate::sim {
namespace {

TEST_CASE("a silent client is pinged at each interval and closed at its deadline") {
  Scenario s(kPinging + "timeouts: {heartbeat: 3s}, goodbye: 'BYE {reason}'");
  FakeSocket& client = s.Join();
  s.Wait(2999ms);
  CHECK(s.Receive(client) == "PING\nPING\n");
  CHECK(s.Fate(client) == "open");
  s.Wait(1s);
  CHECK(s.Fate(client) == "heartbeat_timeout at 3000 ms");
  CHECK(s.Receive(client) == "BYE heartbeat_timeout\n");
  CHECK(client.PeerEnd() == FakeSocket::End::kFin);
  CHECK(s.upstream(client).PeerEnd() == FakeSocket::End::kFin);
  s.rig.ExpectNothingLeft();
}

TEST_CASE("a deadline is never rounded down") {
  Scenario s(kRelay + "timeouts: {heartbeat: 3s}");
  s.Wait(1ns);
  FakeSocket& client = s.Join();
  s.Wait(3s - 1ns);
  CHECK(s.Fate(client) == "open");
  s.Wait(1ms);
  CHECK(s.Fate(client) != "open");
}

TEST_CASE("the upstream's data does not keep a silent client") {
  Scenario s(kPinging + "timeouts: {heartbeat: 3s}");
  FakeSocket& client = s.Join();
  for (int i = 0; i < 8; ++i) {
    s.Wait(750ms);
    s.Send(s.upstream(client), "news\n");
  }
  CHECK(s.Fate(client) == "heartbeat_timeout at 3000 ms");
}

TEST_CASE("heartbeats keep a client alive but not active") {
  Scenario s(kRelay + "timeouts: {heartbeat: 3s, idle: 10s}");
  FakeSocket& client = s.Join();
  for (int i = 0; i < 12; ++i) {
    s.Wait(1s);
    s.Send(client, "PING\n");
  }
  CHECK(s.Fate(client) == "idle_timeout at 10000 ms");
  CHECK(s.Receive(s.upstream(client)).empty());
}

TEST_CASE("an unfinished frame counts once for each KiB") {
  Scenario s(kRelay + "timeouts: {heartbeat: 3s}");
  FakeSocket& drip = s.Join();
  FakeSocket& upload = s.Join();
  for (int i = 0; i < 10; ++i) {
    s.Wait(1s);
    s.Send(drip, "x");
    s.Send(upload, std::string(512, 'x'));
  }
  CHECK(s.Fate(drip) == "heartbeat_timeout at 3000 ms");
  CHECK(s.Fate(upload) == "open");
  CHECK(s.Receive(s.upstream(drip)) == "xx");
  CHECK(s.upstream(drip).PeerEnd() == FakeSocket::End::kReset);
}

TEST_CASE("what waits on the socket is read before a verdict") {
  Scenario s(kRelay + "timeouts: {heartbeat: 3s}");
  // More than one turn's events, so that deadlines come due before all are read.
  std::vector<FakeSocket*> beating;
  beating.reserve(1000);
  for (int i = 0; i < 1000; ++i) beating.push_back(&s.Join());
  FakeSocket& silent = s.Join();
  s.Stall(9s);
  for (auto client = beating.rbegin(); client != beating.rend(); ++client)
    (*client)->PeerWrite("PING\n");
  s.Wait(1s);
  CHECK(s.rig.Stats().sessions.value() == 1000);
  CHECK(s.Fate(silent) == "heartbeat_timeout at 9000 ms");
}

TEST_CASE("a ping that a stall held back gets its usual time") {
  Scenario s(kPinging + "timeouts: {heartbeat: 3s}");
  FakeSocket& client = s.Join();
  s.Stall(9s);
  s.Wait(5s);
  CHECK(s.Fate(client) == "heartbeat_timeout at 11000 ms");
}

TEST_CASE("a client's clocks stop while it is not read") {
  Scenario s(kRelay + "timeouts: {heartbeat: 3s, idle: 4s, write: 20s}");
  FakeSocket& client = s.Join();
  const std::string upload = std::string(300'000, 'x') + "\n";
  size_t sent = s.Send(client, upload);
  REQUIRE(sent < upload.size());
  s.Wait(9s);
  SUBCASE("and every byte arrives once the upstream reads") {
    std::string got;
    for (int i = 0; i < 100; ++i) {
      got += s.Receive(s.upstream(client));
      sent += s.Send(client, std::string_view(upload).substr(sent));
    }
    CHECK(got == upload);
    CHECK(s.Fate(client) == "open");
  }
  SUBCASE("until timeouts.write") {
    s.Wait(20s);
    CHECK(s.Fate(client) == "upstream_stalled at 20000 ms");
    CHECK(client.closed);
    CHECK(s.upstream(client).PeerRead().size() == s.upstream(client).receive_capacity);
    CHECK(s.upstream(client).PeerEnd() == FakeSocket::End::kReset);
  }
}

TEST_CASE("a ping behind earlier output") {
  Scenario s(kPinging + "timeouts: {heartbeat: 3s, write: 20s}");
  FakeSocket& client = s.Join();
  client.send_capacity = 1 << 20;
  const std::string download = std::string(200'000, 'x') + "\n";

  SUBCASE("is not asked while the client takes that output") {
    s.Send(s.upstream(client), download);
    for (int i = 0; i < 20; ++i) {
      s.Wait(5s);
      client.PeerRead();
    }
    CHECK(s.Fate(client) == "open");
  }
  SUBCASE("nor while a slow client empties its own buffer") {
    client.receive_capacity = 100'000;
    s.Send(s.upstream(client), download);
    for (int i = 0; i < 19; ++i) {
      s.Wait(1s);
      client.PeerRead(10'000);
    }
    CHECK(s.Fate(client) == "open");
    s.Wait(30s);
    CHECK(s.CloseOf(client)->reason == CloseReason::kHeartbeatTimeout);
  }
  SUBCASE("waits no longer than timeouts.write for a client that never reads") {
    s.Send(s.upstream(client), download);
    s.Wait(30s);
    CHECK(s.Fate(client) == "write_timeout at 21000 ms");
    s.rig.ExpectNothingLeft();
  }
  SUBCASE("gives no time to a client that acknowledges nothing") {
    client.vanished = true;
    s.Send(s.upstream(client), download);
    s.Wait(7999ms);
    CHECK(s.Fate(client) == "heartbeat_timeout at 3000 ms");
    CHECK_FALSE(client.closed);
    s.Wait(1ms);
    CHECK(client.closed);
  }
}

TEST_CASE("a client that was slow is waited for, until it shows that it has caught up") {
  Scenario s(kPinging + "timeouts: {heartbeat: 3s}");
  FakeSocket& client = s.Join();
  s.Send(s.upstream(client), std::string(20'000, 'x') + "\n");
  s.Wait(15s);
  const std::string backlog = s.Receive(client);
  s.Wait(3s);
  const std::string pings = backlog.substr(20'001) + s.Receive(client);
  SUBCASE("it stays silent") {
    s.Wait(1min);
    CHECK(s.Fate(client) == "heartbeat_timeout at 32125 ms");
  }
  SUBCASE("it answers every ping") {
    std::string pongs = pings;
    std::ranges::replace(pongs, 'I', 'O');
    s.Send(client, pongs);
    s.Wait(1min);
    CHECK(s.Fate(client) == "heartbeat_timeout at 21000 ms");
  }
}

TEST_CASE("a ping behind an unfinished upstream frame waits, up to timeouts.write") {
  Scenario s(kPinging + "timeouts: {heartbeat: 3s, write: 20s}");
  FakeSocket& client = s.Join();
  s.Send(s.upstream(client), "half");
  s.Wait(10s);
  SUBCASE("the frame ends") {
    s.Send(s.upstream(client), " done\n");
    CHECK(s.Receive(client) == "half done\nPING\n");
    s.Wait(5s);
    CHECK(s.Fate(client) == "heartbeat_timeout at 12000 ms");
  }
  SUBCASE("it never does") {
    s.Wait(20s);
    CHECK(s.Fate(client) == "upstream_stalled at 21000 ms");
  }
}

TEST_CASE("timeouts.write does not cut a silent client off before timeouts.heartbeat") {
  Scenario s(kRelay + "timeouts: {heartbeat: 30s, write: 2s}");
  FakeSocket& client = s.Join();
  client.vanished = true;
  s.Send(s.upstream(client), "news\n");
  s.Wait(40s);
  CHECK(s.Fate(client) == "heartbeat_timeout at 30000 ms");
}

TEST_CASE("an upstream that answers no ping has stalled") {
  Scenario s(kLineUpstream +
             "heartbeat: {upstream_interval: 2s}, timeouts: {heartbeat: 1m, upstream: 5s}");
  FakeSocket& client = s.Join();
  s.Wait(3s);
  CHECK(s.Receive(s.upstream(client)) == "PING\n");
  s.Send(s.upstream(client), "PONG\n");
  s.Wait(10s);
  CHECK(s.Fate(client) == "upstream_stalled at 9000 ms");
  CHECK(s.Receive(client).empty());
}

TEST_CASE("an upstream is not asked by a ping that a stall kept in the gateway's buffer") {
  Scenario s(kLineUpstream +
             "heartbeat: {upstream_interval: 2s}, timeouts: {heartbeat: 1h, upstream: 5s}");
  FakeSocket& client = s.Join();
  s.Send(client, std::string(25'000, 'x') + "\n");
  s.Wait(3s);
  s.Stall(20s);
  while (!s.upstream(client).PeerRead().empty()) {
  }
  s.Wait(4s);
  CHECK(s.Fate(client) == "open");
  s.Wait(2s);
  CHECK(s.Fate(client) == "upstream_stalled at 28000 ms");
}

TEST_CASE("an upstream that never accepts is given timeouts.connect for each address") {
  Scenario s(
      "protocol: line, upstream: ['127.0.0.1:1', '127.0.0.1:2'], heartbeat: off, "
      "timeouts: {heartbeat: 1m, connect: 2s}");
  s.upstreams_hang = true;
  FakeSocket& client = s.Join();
  s.Wait(10s);
  CHECK(s.Fate(client) == "upstream_unreachable at 4000 ms");
  CHECK(client.PeerEnd() == FakeSocket::End::kReset);
}

TEST_CASE("lifetimes are spread over the jitter, and none is short") {
  Scenario s("protocol: raw, messages: discard, timeouts: {lifetime: 100s}");
  for (int i = 0; i < 100; ++i) s.Join();
  s.Wait(99'999ms);
  CHECK(s.rig.Stats().sessions.value() == 100);
  s.Wait(5s);
  CHECK(s.rig.Stats().sessions.value() == doctest::Approx(50).epsilon(0.1));
  s.Wait(5002ms);
  CHECK(s.rig.Stats().sessions.value() == 0);
}

TEST_CASE("a reload counts from the last activity, and reaps nobody for a ping never sent") {
  Scenario s(kRelay + "timeouts: {heartbeat: 1h}");
  FakeSocket& client = s.Join();
  s.Wait(20s);
  SUBCASE("without pings") {
    s.rig.Reload(Scenario::Yaml(kRelay + "timeouts: {heartbeat: 25s}"));
    s.Wait(10s);
    CHECK(s.Fate(client) == "heartbeat_timeout at 25000 ms");
  }
  SUBCASE("with pings") {
    s.rig.Reload(Scenario::Yaml(kPinging + "timeouts: {heartbeat: 3s}"));
    s.Wait(10s);
    CHECK(s.Fate(client) == "heartbeat_timeout at 22000 ms");
  }
}

TEST_CASE("a stall in a handshake is not held against the client") {
  Scenario s(
      kRelay +
      "timeouts: {heartbeat: 1m, handshake: 2s}, proxy_protocol: {accept_from: [127.0.0.1/32]}");
  FakeSocket& quiet = s.Connect();
  FakeSocket& client = s.Connect();
  s.Stall(5s);
  client.PeerWrite("PROXY UNKNOWN\r\n");
  s.Wait(1s);
  CHECK(quiet.closed);
  CHECK_FALSE(client.closed);
  CHECK(s.rig.Stats()
            .failed_handshakes[static_cast<size_t>(CloseReason::kHandshakeTimeout)]
            .value() == 1);
}

TEST_CASE("a client's own unfinished frame, echoed, does not put its verdict off") {
  Scenario s(
      "protocol: line, messages: echo, heartbeat: {interval: 1s}, timeouts: {heartbeat: 3s}");
  FakeSocket& client = s.Connect();
  s.Send(client, "half");
  s.Wait(2min);
  CHECK(s.Fate(client) == "heartbeat_timeout at 3000 ms");
  CHECK(s.Receive(client) == "half");
}

TEST_CASE("a client that loses its heartbeat deadline is left to the kernel's probes") {
  const std::string raw = "protocol: raw, upstream: '127.0.0.1:9000', ";
  Scenario s(raw + "timeouts: {heartbeat: 30s, idle: off}");
  FakeSocket& client = s.Join();
  REQUIRE(client.keepalive == kOff);
  SUBCASE("by a reload") { s.rig.Reload(Scenario::Yaml(raw + "timeouts: {idle: off}")); }
  SUBCASE("by its own FIN") { client.PeerFinish(); }
  SUBCASE("by the upstream's FIN") { s.upstream(client).PeerFinish(); }
  s.Wait(1h);
  CHECK(s.Fate(client) == "open");
  CHECK(client.keepalive == 60s);
}

TEST_CASE("after a stall, a refused connect is not taken for the next one's success") {
  Scenario s(
      "protocol: line, upstream: ['127.0.0.1:9000', '127.0.0.1:9001'], heartbeat: off, "
      "timeouts: {heartbeat: 1m, connect: 2s}");
  s.upstreams_hang = true;
  FakeSocket& client = s.Join();
  client.PeerWrite("more\n");
  s.upstream(client).Fail(ECONNREFUSED);
  s.Stall(3s);
  s.Wait(10s);
  CHECK(s.Fate(client) == "upstream_unreachable at 5000 ms");
}

}  // namespace
}  // namespace idlegate::sim
