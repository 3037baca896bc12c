#include <fstream>
#include <iterator>

#include "server/handoff/event_mapping.h"
#include "tests/events/hub_rig.h"

namespace idlegate {
namespace {

std::string FreezeAndExport(HubRig& rig) {
  bool frozen = false;
  rig.hub.Freeze([&] { frozen = true; });
  rig.Run(1ms);
  REQUIRE(frozen);
  return handoff::EncodeEvents(rig.hub.Export());
}

void Import(HubRig& rig, std::string_view state, const std::string& history = {},
            uint32_t version = handoff::kFormatVersion) {
  rig.hub.Import(handoff::EventsDecoder(version, history).Decode(state, rig.hub.format()));
}

void TakeOver(HubRig& from, HubRig& to, const std::string& history = {}) {
  Import(to, FreezeAndExport(from), history);
  to.network.now = from.network.now;
  to.seen = from.seen;
  from.hub.Retire(to.hub);
  to.hub.Start(to);
}

void CheckCountsFromOne(const std::string& out, uint64_t last) {
  const auto lines = SplitLines(out);
  REQUIRE(lines.size() == last);
  for (size_t i = 0; i < lines.size(); ++i) {
    REQUIRE(lines[i].starts_with("{\"seq\":" + std::to_string(i + 1) + ","));
    REQUIRE(lines[i].find('{', 1) == std::string::npos);
    REQUIRE(lines[i].ends_with('}'));
  }
}

TEST_CASE("a takeover carries the boot, history, presence, graces and claims") {
  HubRig old({.grace = 10s});
  old.Open(1, "stays");
  old.Open(2, "leaves");
  old.Close(2, "leaves");
  CHECK(old.Claim(3, "claimed"));
  old.Run(4s);
  old.Open(4, "in the inbox");

  HubRig next({.node = "another host", .start = false});
  TakeOver(old, next);
  CHECK(next.hub.node() == "gw");
  CHECK(next.hub.boot() == old.hub.boot());
  CHECK(next.hub.last_seq() == old.hub.last_seq());
  CHECK(next.Transitions() == Words{"online stays", "online leaves", "online in the inbox"});
  CHECK(next.Claim(3, "claimed"));
  // It waits five seconds for the outcome of the first.
  CHECK_FALSE(next.Claim(5, "claimed"));

  CHECK(next.Transitions().empty());
  next.Run(1s);
  next.Close(1, "stays");
  next.Run();
  CHECK(next.Transitions() == Words{"offline leaves", "offline stays"});
  old.Transitions();
  old.Run(1min);
  CHECK(old.Transitions().empty());
}

TEST_CASE("history that went ahead joins the rest, however far the old process got meanwhile") {
  for (const SessionId more : {0, 2, 20}) {
    CAPTURE(more);
    HubRig old({.events = {.to_stdout = false, .history = 6}});
    HubRig next({.events = {.to_stdout = false, .history = 6}, .start = false});
    for (SessionId id = 1; id <= 9; ++id) old.Open(id);
    old.Run();
    const std::string history = handoff::EncodeHistory(old.hub.ExportHistory());
    for (SessionId id = 1; id <= more; ++id) old.Close(id);
    TakeOver(old, next, history);
    const auto before = old.History(0);
    const auto after = next.History(0);
    REQUIRE(after.size() == 7);
    CHECK(after[0].seq == before[0].seq);
    for (size_t i = 1; i < after.size(); ++i) CHECK(after[i].json == before[i].json);
  }
}

TEST_CASE("a stuck stdout gets each event once, across a takeover or a failed one") {
  Pipe pipe;
  HubRig old({.events = {}, .out_fd = pipe.writer.get()});
  old.Post(SessionEvent::Type::kMessage, 1, {}, std::string(100'000, 'm'));
  for (SessionId id = 1; id <= 3000; ++id) old.Open(id);
  while (!pipe.Full()) old.Run();

  SUBCASE("committed") {
    HubRig next({.events = {}, .out_fd = pipe.writer.get(), .start = false});
    TakeOver(old, next);
    old.Close(1);
    old.Run();
    CheckCountsFromOne(next.ReadAll(pipe), 3003);
  }
  SUBCASE("given up") {
    {
      HubRig next({.events = {}, .out_fd = pipe.writer.get(), .start = false});
      Import(next, FreezeAndExport(old));
      next.Run(1s);
    }
    old.Close(1);
    old.Run();
    old.hub.Resume();
    CheckCountsFromOne(old.ReadAll(pipe), 3003);
  }
  SUBCASE("to another stdout, which gets the torn line whole") {
    Pipe other;
    HubRig next({.events = {}, .out_fd = other.writer.get(), .start = false});
    TakeOver(old, next);
    CHECK(MemberOf(SplitLines(next.ReadAll(other)).at(0), "text").size() == 100'000);
  }
}

TEST_CASE("a claim made after the export is answered by whoever goes on") {
  HubRig old;
  old.Open(1, "a");
  HubRig next({.start = false});
  Import(next, FreezeAndExport(old));
  old.Close(1, "a");
  std::optional<bool> granted;
  old.hub.Claim(2, Identity("a"), [&](bool answer) { granted = answer; });
  old.Run();
  CHECK_FALSE(granted.has_value());
  SUBCASE("the old process") { old.hub.Resume(); }
  SUBCASE("the new one") {
    old.hub.Retire(next.hub);
    next.Run();
    next.hub.Start(next);
  }
  CHECK(granted == true);
}

TEST_CASE("impossible state is refused") {
  HubRig old({.grace = 1s});
  old.Open(1, "a");
  old.Close(1, "a");
  old.Open(2, "b");
  EventState state = old.hub.Export();
  SUBCASE("presence out of order") { std::ranges::reverse(state.presence.members); }
  SUBCASE("a grace without its end") { state.presence.graces.clear(); }
  SUBCASE("a time before the boot") { state.presence.members[0].since = TimePoint(-1s); }
  SUBCASE("a segment without its records") { state.log.parts.at(0).bytes = nullptr; }
  SUBCASE("more written than there is") { state.sinks["stdout"].written = 1; }
  SUBCASE("a batch of changes that are not there") {
    state.cluster.emplace().progress.sent_changes = 1;
  }
  HubRig next({.events = {.redis = RedisConfig{"redis://127.0.0.1"}}, .start = false});
  CHECK_THROWS_AS(Import(next, handoff::EncodeEvents(state)), std::runtime_error);
}

// It has all three sinks with nothing delivered; "stays" online; "leaves" in a grace of 10 s; and a
// claim of session 3.
TEST_CASE("the stored state of version 1 can be read") {
  std::ifstream file(SAMPLES "/state-1.bin", std::ios::binary);
  const std::string state(std::istreambuf_iterator<char>(file), {});
  SUBCASE("its backlogs") {
    // Never started, so it connects to nothing.
    HubRig next({.events = {.to_stdout = false,
                            .webhook = WebhookConfig{"http://127.0.0.1/"},
                            .redis = RedisConfig{"redis://127.0.0.1"}},
                 .start = false});
    Import(next, state, {}, 1);
    CHECK(next.hub.Stats().sinks.at(0).queued_events == 5 + 3);
    CHECK(next.hub.Stats().sinks.at(1).queued_events == 5);
  }
  SUBCASE("but not if it is cut short") {
    for (size_t size = 0; size < state.size(); size += 31) {
      HubRig next({.start = false});
      CHECK_THROWS_AS(Import(next, state.substr(0, size), {}, 1), std::runtime_error);
    }
  }
  SUBCASE("its presence") {
    HubRig next({.start = false});
    Import(next, state, {}, 1);
    next.hub.Start(next);
    CHECK(next.hub.last_seq() == 5);
    CHECK(next.Online() == Words{"leaves", "stays"});
    CHECK_FALSE(next.Claim(4, "claimed"));
    next.Run(11s);
    CHECK(next.Transitions() == Words{"offline leaves"});
  }
}

}  // namespace
}  // namespace idlegate
