// What reaches each side, and how its stream ends.
#include "tests/sim/scenario.h"

namespace idlegate::sim {
namespace {

using StreamEnding = FakeSocket::End;

TEST_CASE("the same stream gives the same result, cut at every offset") {
  const std::string stream = "one\nPING\r\nPINGS\nPONG\nPI\nPING\ntwo\r\nPIN";
  for (size_t cut = 0; cut <= stream.size(); ++cut) {
    CAPTURE(cut);
    Scenario s(kRelay + "timeouts: {heartbeat: 3s}");
    FakeSocket& client = s.Connect();
    s.Send(client, stream.substr(0, cut));
    s.Send(client, stream.substr(cut));
    client.PeerFinish();
    CHECK(s.Receive(client) == "PONG\r\nPONG\n");
    CHECK(s.Receive(s.upstream(client)) == "one\nPINGS\nPI\ntwo\r\nPIN");
  }
}

TEST_CASE("a pong follows the upstream's unfinished frame") {
  Scenario s(kRelay + "timeouts: {heartbeat: 3s}");
  FakeSocket& client = s.Join();
  s.Send(s.upstream(client), "half");
  s.Send(client, "PING\n");
  s.Send(s.upstream(client), " done\nnext");
  CHECK(s.Receive(client) == "half done\nPONG\nnext");
}

TEST_CASE("a goodbye follows the upstream's unfinished frame") {
  Scenario s(kRelay + "timeouts: {heartbeat: 1m}, goodbye: BYE");
  FakeSocket& client = s.Join();
  s.Send(s.upstream(client), "half");
  s.rig.Drain();
  s.Wait(1s);
  s.Send(s.upstream(client), " done\nnext");
  CHECK(s.Receive(client) == "half done\nBYE\n");
  CHECK(client.PeerEnd() == StreamEnding::kFin);
}

TEST_CASE("a FIN is a half-close, in either direction") {
  for (const Side first : kSides) {
    Scenario s(kPinging + "timeouts: {heartbeat: 3s}");
    FakeSocket& client = s.Join();
    FakeSocket& ends = first == Side::kClient ? client : s.upstream(client);
    FakeSocket& goes_on = first == Side::kClient ? s.upstream(client) : client;
    ends.PeerFinish();
    s.Wait(30s);
    CHECK(goes_on.PeerEnd() == StreamEnding::kFin);
    s.Send(goes_on, "late reply\n");
    goes_on.PeerFinish();
    CHECK(s.Receive(ends) == "late reply\n");
    CHECK(ends.PeerEnd() == StreamEnding::kFin);
    CHECK(s.Fate(client) ==
          (first == Side::kClient ? "client_closed at 30000 ms" : "upstream_closed at 30000 ms"));
  }
}

TEST_CASE("a late heartbeat does not reset away a slow client's download") {
  Scenario s(kRelay + "timeouts: {heartbeat: 3s, half_close: 4s}");
  FakeSocket& client = s.Join();
  client.send_capacity = 1 << 20;
  const std::string download = std::string(200'000, 'x') + "\n";
  s.Send(s.upstream(client), download);
  s.upstream(client).PeerClose();
  std::string got;
  for (int i = 0; i < 30 && client.PeerEnd() == StreamEnding::kOpen; ++i) {
    s.Wait(1s);
    s.Send(client, "PING\n");
    got += client.PeerRead();
  }
  CHECK(got == download);
  CHECK(client.PeerEnd() == StreamEnding::kFin);
}

TEST_CASE("a half-closed session ends at timeouts.half_close") {
  Scenario s(kRelay + "timeouts: {heartbeat: 3s, half_close: 10s}");
  FakeSocket& client = s.Join();
  s.Wait(2s);
  client.PeerFinish();
  s.Wait(20s);
  CHECK(s.Fate(client) == "client_closed at 12000 ms");
}

TEST_CASE("what was read before a reset is delivered, and then the reset") {
  Scenario s(kRelay + "timeouts: {heartbeat: 3s}");
  FakeSocket& client = s.Join();
  const std::string download = std::string(50'000, 'x') + "\n";
  s.Send(s.upstream(client), download);
  s.upstream(client).PeerReset();
  s.Wait(20s);
  CHECK(s.Fate(client) == "upstream_reset at 0 ms");
  CHECK(s.Receive(client) == download);
  s.Wait(1s);
  CHECK(client.PeerEnd() == StreamEnding::kReset);
}

TEST_CASE("a last line without its ending is still a message") {
  Scenario s("protocol: line, messages: event, timeouts: {heartbeat: 3s}");
  FakeSocket& client = s.Connect();
  s.Send(client, "one\r\ntwo");
  client.PeerFinish();
  s.Wait(1s);
  REQUIRE(s.events.size() == 4);
  CHECK(s.events[1].payload == "one");
  CHECK(s.events[2].payload == "two");
}

TEST_CASE("a message may be as long as limits.max_message, however it is split") {
  for (const size_t size : {1024, 1025}) {
    Scenario s(
        "protocol: line, messages: event, timeouts: {heartbeat: 3s}, limits: {max_message: 1KiB}");
    FakeSocket& client = s.Connect();
    for (const char byte : std::string(size, 'x') + "\r\n") s.Send(client, {&byte, 1});
    CHECK(s.Fate(client) == (size == 1024 ? "open" : "protocol_error at 0 ms"));
  }
}

TEST_CASE("with linger off, a slow client that has all its bytes is still let go") {
  Scenario s("protocol: line, messages: echo, timeouts: {heartbeat: 1m}");
  FakeSocket& client = s.Join();
  SessionCommand command{.kind = SessionCommand::Kind::kOverride, .session = 1};
  command.timeouts.back() = kOff;
  s.rig.Execute(command);
  s.Send(client, std::string(50'000, 'x') + "\n");
  s.rig.Drain();
  s.Wait(10s);
  CHECK(s.Receive(client).size() == 50'007);
  s.Wait(10s);
  CHECK(client.closed);
}

}  // namespace
}  // namespace idlegate::sim
