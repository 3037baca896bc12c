// What the gateway spends, and what it does when there is too much.
#include "server/worker/gatherer.h"
#include "tests/sim/scenario.h"

namespace idlegate::sim {
namespace {

TEST_CASE("a client that pings and never reads holds bounded memory") {
  Scenario s(kRelay + "timeouts: {heartbeat: 3s, write: 10s}");
  FakeSocket& client = s.Join();
  std::string pings;
  for (int i = 0; i < 200'000; ++i) pings += "PING\n";
  CHECK(s.Send(client, pings) < pings.size());
  CHECK(s.rig.shared().memory.buffered < 600'000);
  s.Wait(15s);
  CHECK(s.Fate(client) == "write_timeout at 10000 ms");
}

TEST_CASE("at max_buffered only holders pause, and the largest goes if none progresses") {
  Scenario s(kRelay + "timeouts: {heartbeat: 1m}", "workers: 2\nmax_buffered: 1MiB");
  FakeSocket& healthy = s.Join();
  std::string pings;
  for (int i = 0; i < 100'000; ++i) pings += "PING\n";
  FakeSocket& largest = s.Join();
  s.Send(largest, pings);
  for (int i = 0; i < 4; ++i) s.Send(s.Join(), pings.substr(0, 200'000));
  REQUIRE(s.rig.shared().memory.congested());
  CHECK(s.rig.shared().memory.buffered < (1 << 20) + 65536);

  s.Send(healthy, "PING\ndata\n");
  CHECK(s.Receive(healthy) == "PONG\n");
  CHECK(s.Receive(s.upstream(healthy)) == "data\n");
  s.Wait(5s);
  REQUIRE(s.CloseOf(largest) != nullptr);
  CHECK(s.CloseOf(largest)->reason == CloseReason::kOverloaded);
  CHECK(s.rig.Stats().sessions.value() == 5);
}

TEST_CASE("while events are backlogged new clients wait, and old ones are served") {
  Scenario s(kRelay + "timeouts: {heartbeat: 1m}");
  FakeSocket& old = s.Join();
  s.rig.backlogged = true;
  FakeSocket& waiting = s.Connect();
  for (FakeSocket* client : {&old, &waiting}) s.Send(*client, "PING\n");
  s.Wait(1s);
  CHECK(s.Receive(old) == "PONG\n");
  CHECK(s.Receive(waiting).empty());
  s.rig.backlogged = false;
  s.Wait(1s);
  CHECK(s.Receive(waiting) == "PONG\n");
}

TEST_CASE("a connection that leaves at once is a probe, which no upstream sees") {
  Scenario s(kRelay + "timeouts: {heartbeat: 3s}");
  FakeSocket& probe = s.Connect();
  FakeSocket& listener = s.Connect();
  s.Wait(999ms);
  probe.PeerClose();
  s.rig.Run();
  CHECK(s.events.empty());
  s.Wait(1ms);
  CHECK(s.events.size() == 1);
  CHECK(s.rig.Stats().probes.value() == 1);
  CHECK_FALSE(s.dialled(probe));
  CHECK(s.dialled(listener));
}

TEST_CASE("limits are exact across workers") {
  Scenario s("protocol: raw, messages: discard, limits: {connections: 5, accept_rate: 8}",
             "workers: 3");
  std::vector<FakeSocket*> clients;
  clients.reserve(7);
  for (int i = 0; i < 7; ++i) clients.push_back(&s.Join());
  CHECK(s.rig.Stats().sessions.value() == 5);
  for (FakeSocket* client : clients) client->PeerClose();
  s.rig.Run();
  for (int i = 0; i < 5; ++i) s.Join();
  CHECK(s.rig.Stats().sessions.value() == 3);
  CHECK(s.rig.Stats().refusals[static_cast<size_t>(Refusal::kConnections)].value() == 2);
  CHECK(s.rig.Stats().refusals[static_cast<size_t>(Refusal::kAcceptRate)].value() == 2);
}

TEST_CASE("a heartbeat costs one read and one write, and an idle session owns no more memory") {
  Scenario s(kRelay + "timeouts: {heartbeat: 1h}");
  FakeSocket& client = s.Join();
  s.Wait(1min);
  const uint64_t before = s.network.socket_calls;
  s.Send(client, "PING\n");
  CHECK(s.network.socket_calls - before == 2);
  CHECK(s.rig.NextDeadline() >= s.network.now + 58min);
  const Connection& connection = *s.rig.worker(0).table().Find(SessionId{1});
  CHECK(connection.transport.shared_unsent() == nullptr);
  const Session::State saved = connection.session.Save();
  CHECK_FALSE((saved.admission || saved.liveness.waits || saved.relay.buffers));
}

TEST_CASE("events gather only while many clients send nothing but heartbeats") {
  Gatherer gatherer;
  TimePoint now(1h);
  const auto turn = [&](Duration after, uint64_t beating, bool talk) {
    for (; beating != 0; --beating) gatherer.NoteHeartbeats();
    if (talk) gatherer.NoteTalk();
    gatherer.EndTurn(now += after, 1ms);
    return gatherer.gathering();
  };
  CHECK_FALSE(turn(1s, 1, false));
  CHECK(turn(100us, 1, false));
  CHECK(turn(1ms, 10, false));
  SUBCASE("data stops it for a while") {
    CHECK_FALSE(turn(1ms, 10, true));
    CHECK_FALSE(turn(100ms, 10, false));
    CHECK(turn(200ms, 10, false));
  }
  SUBCASE("so does a lone client that waits for each pong") {
    for (int i = 0; i < 4; ++i) turn(1ms, 1, false);
    CHECK_FALSE(turn(100us, 1, false));
  }
}

TEST_CASE("an upstream that pings and never reads has stalled") {
  Scenario s(kRelay + "timeouts: {heartbeat: 1m, write: 10s}");
  FakeSocket& client = s.Join();
  std::string pings;
  for (int i = 0; i < 200'000; ++i) pings += "PING\n";
  CHECK(s.Send(s.upstream(client), pings) < pings.size());
  s.Wait(1h);
  CHECK(s.Fate(client) == "upstream_stalled at 10000 ms");
}

TEST_CASE("pauses at max_buffered do not excuse an upstream that has nothing to say") {
  Scenario s(kRelay + "timeouts: {heartbeat: 1m, write: 10s}", "max_buffered: 1MiB");
  FakeSocket& client = s.Join();
  s.Send(client, std::string(200'000, 'x'));
  for (int i = 0; i < 10; ++i) {
    for (const int64_t others : {1 << 20, -(1 << 20)}) {
      s.rig.worker(0).shared().memory.buffered += others;
      s.Wait(1s);
    }
  }
  CHECK(s.Fate(client) == "upstream_stalled at 10000 ms");
}

TEST_CASE("a pause at max_buffered stops the handshake clock") {
  Scenario s("protocol: websocket, messages: echo, timeouts: {handshake: 1s}",
             "max_buffered: 1MiB");
  std::atomic<int64_t>& buffered = s.rig.worker(0).shared().memory.buffered;
  FakeSocket& client = s.Connect();
  buffered += 1 << 20;
  s.Send(client, "GET / HTTP/1.1\r\nHost: a\r\nCookie: " + std::string(5000, 'x'));
  s.Send(client,
         "\r\nUpgrade: websocket\r\nConnection: Upgrade\r\nSec-WebSocket-Version: 13\r\n"
         "Sec-WebSocket-Key: AAAAAAAAAAAAAAAAAAAAAA==\r\n\r\n");
  s.Wait(1400ms);
  buffered -= 1 << 20;
  s.Wait(10ms);
  CHECK(s.Receive(client).starts_with("HTTP/1.1 101"));
}

TEST_CASE("a worker that counted nothing to shed spares those who came since") {
  Scenario s("protocol: raw, messages: discard");
  FakeSocket& client = s.Join();
  commands::CloseEvenly(s.rig.worker(0),
                        {.filter = [](const Connection&) { return true; },
                         .first = s.network.now,
                         .reason = CloseReason::kShed},
                        [] {});
  s.Send(client, "still here");
  s.Wait(1s);
  CHECK(s.Fate(client) == "open");
}

}  // namespace
}  // namespace idlegate::sim
