// Slow readers, frozen backends and `max_buffered`, to the millisecond.
#include "tests/protocol/websocket_samples.h"
#include "tests/sim/scenario.h"

namespace idlegate::sim {
namespace {

void PingEvery5s(Scenario& s, FakeSocket& client, Duration length) {
  for (Duration passed{}; passed < length; passed += 5s) {
    s.Wait(5s);
    s.Send(client, "PING\n");
  }
}

TEST_CASE("a client whose window stays closed") {
  const std::string download = std::string(100'000, 'x') + "\n";
  SUBCASE("gets ten minutes while it is heard") {
    Scenario s(kRelay + "timeouts: {heartbeat: 30s}");
    FakeSocket& client = s.Join();
    s.Send(s.upstream(client), download);
    PingEvery5s(s, client, 11min);
    CHECK(s.Fate(client) == "write_timeout at 600000 ms");
  }
  SUBCASE("gets one minute from when it was last heard") {
    Scenario s(kRelay + "timeouts: {heartbeat: 1m}");
    FakeSocket& client = s.Join();
    s.Send(s.upstream(client), download);
    PingEvery5s(s, client, 2min);
    s.Wait(5min);
    REQUIRE(s.CloseOf(client) != nullptr);
    CHECK(s.CloseOf(client)->duration == 3min);
  }
  SUBCASE("gets no more than a timeouts.write that is set") {
    Scenario s(kRelay + "timeouts: {heartbeat: 30s, write: 60s}");
    FakeSocket& client = s.Join();
    s.Send(s.upstream(client), download);
    PingEvery5s(s, client, 2min);
    CHECK(s.Fate(client) == "write_timeout at 60000 ms");
  }
  SUBCASE("gets all that its upstream sent before a reset, while it is heard") {
    Scenario s(kRelay + "timeouts: {heartbeat: 30s}");
    FakeSocket& client = s.Join();
    s.Send(s.upstream(client), download.substr(0, 50'000));
    s.upstream(client).PeerReset();
    PingEvery5s(s, client, 5min);
    CHECK(s.Receive(client).size() == 50'000);
  }
}

TEST_CASE("a frozen backend is found within timeouts.upstream and 5 s, by two pings a second") {
  constexpr int kClients = 200;
  Scenario s("protocol: websocket, upstream: '127.0.0.1:9000'", "workers: 2");
  std::vector<FakeSocket*> clients;
  for (int i = 0; i < kClients; ++i) {
    FakeSocket& client = *clients.emplace_back(&s.Connect());
    s.Send(client, testing::UpgradeRequest());
    s.upstream(client).PeerRead();
    s.Send(s.upstream(client), testing::UpgradeResponse());
  }
  int probes = 0;
  const auto ping_for = [&](Duration length, bool answered) {
    for (Duration passed{}; passed < length; passed += 2s) {
      for (FakeSocket* client : clients) {
        s.Wait(Duration(2s) / kClients);
        s.Send(*client, testing::Masked(0x89, ""));
        client->PeerRead();
        if (!answered || s.upstream(*client).PeerRead().empty()) continue;
        ++probes;
        s.Send(s.upstream(*client), testing::Unmasked(0x8a, ""));
      }
    }
  };
  ping_for(20s, true);
  CHECK(probes <= 2 * 21);
  const TimePoint frozen = s.network.now;
  SUBCASE("it stays frozen") {
    ping_for(40s, false);
    for (const FakeSocket* client : clients) {
      const SessionEvent* close = s.CloseOf(*client);
      REQUIRE(close != nullptr);
      CHECK(close->reason == CloseReason::kUpstreamStalled);
      CHECK(close->time >= frozen + 30s);
      CHECK(close->time <= frozen + 35s);
    }
  }
  SUBCASE("it goes on in time") {
    ping_for(26s, false);
    ping_for(40s, true);
    CHECK(s.rig.Stats().sessions.value() == kClients);
  }
}

TEST_CASE("a probe that its session does not outlive is held against nobody") {
  Scenario s("protocol: websocket, upstream: '127.0.0.1:9000'");
  FakeSocket& answered = s.Connect();
  FakeSocket& mute = s.Connect();
  for (FakeSocket* client : {&answered, &mute}) {
    s.Send(*client, testing::UpgradeRequest());
    s.upstream(*client).PeerRead();
    s.Send(s.upstream(*client), testing::UpgradeResponse());
  }
  s.Send(answered, testing::Masked(0x89, ""));
  s.Send(s.upstream(answered), testing::Unmasked(0x8a, ""));
  s.Wait(2s);
  s.Send(answered, testing::Masked(0x89, ""));
  answered.PeerReset();
  for (int i = 0; i < 60; ++i) {
    s.Wait(2s);
    s.Send(mute, testing::Masked(0x89, ""));
    mute.PeerRead();
  }
  CHECK(s.Fate(mute) == "open");
}

TEST_CASE(
    "on raw, a client that outstays its upstream goes, though its heartbeat clock has stopped") {
  Scenario s("protocol: raw, upstream: '127.0.0.1:9000', timeouts: {heartbeat: 1h}");
  FakeSocket& client = s.Join();
  s.upstream(client).PeerFinish();
  s.Wait(2h);
  CHECK(s.Fate(client) == "upstream_closed at 3600000 ms");
}

const std::string kAssembling = "protocol: line, messages: event, timeouts: {heartbeat: 1m}";

TEST_CASE("a sender that drips its message past the cap keeps others waiting for 10 s at most") {
  Scenario s(kAssembling, "max_buffered: 1MiB");
  FakeSocket& drip = s.Connect();
  s.Send(drip, std::string(1'100'000, 'x'));
  FakeSocket& other = s.Connect();
  s.Send(other, std::string(30'000, 'y') + "\n");
  for (int i = 0; i < 11; ++i) {
    s.Send(drip, std::string(2000, 'x'));
    s.Wait(1s);
  }
  CHECK(s.Fate(drip) == "overloaded at 10000 ms");
  CHECK(s.events.back().payload == std::string(30'000, 'y'));
}

TEST_CASE("a stall of the gateway at the cap makes nobody look stuck") {
  Scenario s(kRelay + "timeouts: {heartbeat: 1m}", "max_buffered: 32KiB");
  FakeSocket& client = s.Join();
  s.Send(s.upstream(client), std::string(200'000, 'x'));
  REQUIRE(s.rig.shared().memory.congested());
  s.Wait(1s);
  s.Stall(10s);
  client.PeerRead(4096);
  s.Wait(1s);
  CHECK(s.Fate(client) == "open");
}

}  // namespace
}  // namespace idlegate::sim
