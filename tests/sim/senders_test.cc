// Senders of messages, while the event log is short of room.
#include "tests/sim/scenario.h"

namespace idlegate::sim {
namespace {

const std::string kPublishing =
    "protocol: line, messages: event, heartbeat: {ping: PING, pong: PONG}, "
    "identity: {from: first_frame, trust_client: true}, timeouts: {heartbeat: 3s, idle: 5s}";

// After the name, with a comma behind each.
std::string MessagesOf(const Scenario& s, const FakeSocket& client) {
  std::string all;
  for (const SessionEvent& event : s.events) {
    if (event.type != SessionEvent::Type::kMessage || event.address != client.peer_address)
      continue;
    if (event.payload != "hello") all += event.payload + ",";
  }
  return all;
}

bool ReportedGone(const Scenario& s) {
  return std::ranges::any_of(s.events, [](const SessionEvent& event) {
    return event.type == SessionEvent::Type::kClientFinished;
  });
}

TEST_CASE("a full log pauses senders of messages, answers the others, and closes nobody") {
  Scenario s(kPublishing);
  FakeSocket& sender = s.Join();
  FakeSocket& beating = s.Join();
  s.rig.messages_full = true;
  s.Send(sender, "one\nPING\n");
  s.Send(beating, "PING\n");
  CHECK(s.Receive(beating) == "PONG\n");
  s.Wait(20s);
  CHECK(MessagesOf(s, sender).empty());
  CHECK(s.Fate(beating) == "heartbeat_timeout at 3000 ms");
  s.rig.messages_full = false;
  s.Wait(1s);
  CHECK(MessagesOf(s, sender) == "one,");
  CHECK(s.Receive(sender) == "PONG\n");
  CHECK(s.Fate(sender) == "open");
}

TEST_CASE("with no room at all, a sender that hangs up is reported at once and loses nothing") {
  Scenario s(kPublishing);
  FakeSocket& sender = s.Join();
  s.rig.messages_full = s.rig.last_messages_full = true;
  std::string expected = "one,";
  SUBCASE("a close") {
    s.Send(sender, "one\n");
    sender.PeerFinish();
  }
  SUBCASE("a close that ends a line") {
    s.Send(sender, "one");
    sender.PeerFinish();
  }
  SUBCASE("a reset") {
    s.Send(sender, "one\ntwo\n");
    sender.PeerReset();
    expected += "two,";
  }
  s.Wait(10ms);
  CHECK(ReportedGone(s));
  s.Wait(1min);
  CHECK(MessagesOf(s, sender).empty());
  s.rig.last_messages_full = false;
  s.Wait(10ms);
  CHECK(MessagesOf(s, sender) == expected);
  CHECK(sender.closed);
}

TEST_CASE("a sender that must go waits for room a minute more, and then has the reserve") {
  Scenario s(kPublishing);
  FakeSocket& sender = s.Join();
  s.rig.messages_full = true;
  SUBCASE("which has room") {}
  SUBCASE("which is full") { s.rig.last_messages_full = true; }
  s.Send(sender, "one\n");
  s.rig.Drain();
  s.Wait(59s);
  CHECK(s.Fate(sender) == "open");
  s.Wait(1min);
  CHECK(s.Fate(sender).starts_with("shutdown at 60"));
  const bool lost = s.rig.last_messages_full;
  CHECK(MessagesOf(s, sender) == (lost ? "" : "one,"));
  CHECK((sender.PeerEnd() == FakeSocket::End::kReset) == lost);
}

TEST_CASE("one that has much to send does not keep another waiting") {
  Scenario s(kPublishing);
  FakeSocket& greedy = s.Join();
  FakeSocket& modest = s.Join();
  s.rig.messages_full = true;
  std::string flood;
  while (flood.size() < 20'000) flood += "x\n";
  REQUIRE(s.Send(greedy, flood) == flood.size());
  s.Send(modest, "mine\n");
  s.events.clear();
  s.rig.messages_full = false;
  s.Wait(1s);
  REQUIRE(s.events.size() == 10'001);
  CHECK(std::ranges::find(s.events, "mine", &SessionEvent::payload) - s.events.begin() < 200);
}

}  // namespace
}  // namespace idlegate::sim
