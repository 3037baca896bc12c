#include <ctime>
#include <thread>

#include "server/events/clock_offset.h"
#include "tests/events/hub_rig.h"

namespace idlegate {
namespace {

std::string LastJson(HubRig& rig) {
  rig.Run();
  return rig.History(rig.hub.last_seq() - 1).at(0).json;
}

TEST_CASE("a close has the documented members, in order") {
  HubRig rig;
  const auto before = std::time(nullptr);
  rig.Close(0x1b, "meter-7");
  const std::string json = LastJson(rig);
  const std::string time = MemberOf(json, "time");
  const std::string& boot = rig.hub.boot();
  CHECK(json == R"({"seq":2,"time":")" + time + R"(","node":"gw","boot":")" + boot +
                    R"(","type":"close","session":")" + boot +
                    R"(-1b","listener":"devices","address":"127.0.0.1:50312","identity":"meter-7",)"
                    R"("reason":"heartbeat_timeout","duration_ms":61002,"bytes_in":420,)"
                    R"("bytes_out":35})");
  std::tm utc{};
  CHECK(std::string_view(strptime(time.c_str(), "%FT%T.", &utc)).size() == 4);
  CHECK(timegm(&utc) >= before);
  CHECK(timegm(&utc) <= std::time(nullptr) + 1);
}

TEST_CASE("a message is text if it can be, and stays on one line") {
  HubRig rig;
  std::string text = "é\xF0\x9F\x98\x80";
  for (int c = 0; c < 128; ++c) text += static_cast<char>(c);
  rig.Post(SessionEvent::Type::kMessage, 1, "\"{\n", text);
  const std::string json = LastJson(rig);
  CHECK(MemberOf(json, "text") == text);
  CHECK(MemberOf(json, "identity") == "\"{\n");
  CHECK(json.find('\n') == std::string::npos);
  rig.Post(SessionEvent::Type::kMessage, 1, {}, "\xC0\x80");
  CHECK(MemberOf(LastJson(rig), "base64") == "wIA=");
}

TEST_CASE("a session id has one spelling, under one boot") {
  const HubRig rig;
  const std::string& boot = rig.hub.boot();
  CHECK(rig.hub.ParseSessionId(boot + "-1b") == 0x1b);
  CHECK(rig.hub.ParseSessionId(rig.hub.FormatSessionId(UINT64_MAX)) == UINT64_MAX);
  for (const char* tail : {"", "-", "-0", "-01", "-1B", "-1 ", "_1", "--1", "-10000000000000001"}) {
    CHECK_FALSE(rig.hub.ParseSessionId(boot + tail));
  }
  CHECK_FALSE(rig.hub.ParseSessionId("zzzzzzzz-1"));
}

TEST_CASE("a reader that the history has left behind gets a gap") {
  HubRig rig({.events = {.to_stdout = false, .history = 3}});
  for (SessionId id = 1; id <= 9; ++id) rig.Open(id);
  rig.Run();
  const auto events = rig.History(2);
  REQUIRE(events.size() == 4);
  CHECK(MemberOf(events[0].json, "from") == "3");
  CHECK(MemberOf(events[0].json, "to") == "7");
  CHECK(MemberOf(events[0].json, "seq").empty());
  CHECK(events[1].seq == 8);
  CHECK(rig.History(7).size() == 3);
  CHECK(rig.History(10).empty());
}

TEST_CASE("a follower misses nothing even with no history") {
  HubRig rig({.events = {.to_stdout = false, .history = 0}});
  int calls = 0;
  rig.hub.Follow([&] { ++calls; });
  rig.Open(1, "a");
  rig.Run();
  CHECK(calls == 1);
  CHECK(rig.History(1).size() == 2);
  rig.hub.Follow(nullptr);
  CHECK(rig.hub.Stats().history_events == 0);
}

TEST_CASE("a steady flow is taken in batches, and an idle hub never wakes") {
  HubRig rig;
  int batches = 0;
  rig.hub.Follow([&] { ++batches; });
  for (SessionId id = 1; id <= 1000; ++id) {
    rig.Open(id);
    rig.Run(100us);
  }
  rig.Run(1s);
  CHECK(rig.hub.last_seq() == 1001);
  CHECK(batches <= 22);
  CHECK(rig.loop.timer().empty());
}

TEST_CASE("no event from other threads is lost") {
  HubRig rig;
  const auto publish = [&] {
    for (SessionId id = 1; id <= 2000; ++id) {
      std::vector<SessionEvent> events{{.session = id, .listener = rig.listener}};
      rig.hub.Publish(events);
    }
  };
  const std::jthread first(publish);
  const std::jthread second(publish);
  const auto give_up = std::chrono::steady_clock::now() + 60s;
  while (rig.hub.last_seq() < 4001 && std::chrono::steady_clock::now() < give_up) rig.Run();
  CHECK(rig.hub.last_seq() == 4001);
}

TEST_CASE("the clock's offset ignores delays and follows jumps") {
  ClockOffset clock;
  const TimePoint now(10s);
  clock.Observe(now, WallTime(1000s), now);
  clock.Observe(now + 1s, WallTime(1003s), now + 5s);
  CHECK(clock.ToWall(now) == WallTime(1000s));
  clock.Observe(now, WallTime(500s), now);
  CHECK(clock.ToWall(now + 1s) == WallTime(501s));
}

}  // namespace
}  // namespace idlegate
