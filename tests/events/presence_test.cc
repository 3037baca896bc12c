#include <deque>
#include <map>
#include <random>
#include <set>

#include "tests/events/hub_rig.h"

namespace idlegate {
namespace {

TEST_CASE("an identity is online from its first session to its last") {
  HubRig rig;
  rig.Open(1, "a");
  rig.Open(2, "a");
  rig.Open(3);
  rig.Close(1, "a");
  rig.Close(3);
  rig.Run();
  CHECK(rig.Transitions() == Words{"online a"});
  rig.Close(2, "a");
  rig.Run();
  CHECK(rig.Transitions() == Words{"offline a"});
  CHECK(rig.hub.Stats().identities == 0);
}

TEST_CASE("a client that finishes sending is offline, and its close changes nothing more") {
  HubRig rig;
  rig.Open(1, "a");
  rig.Post(SessionEvent::Type::kClientFinished, 1, "a");
  rig.Open(2, "a");
  rig.Close(1, "a");
  rig.Run();
  CHECK(rig.Transitions() == Words{"online a", "offline a", "online a"});
  CHECK(MemberOf(rig.History(3)[0].json, "reason") == "heartbeat_timeout");
}

TEST_CASE("offline waits out the grace, and a return within it is not reported") {
  HubRig rig({.grace = 30s});
  rig.Open(1, "a");
  rig.Close(1, "a");
  rig.Run(29s);
  CHECK(rig.Page().identities.at(0).sessions.empty());
  rig.Open(2, "a");
  rig.Run(1min);
  const Seen second_open = rig.History(rig.hub.last_seq() - 1).at(0);
  CHECK(rig.Page().identities.at(0).since < MemberOf(second_open.json, "time"));
  rig.Close(2, "a");
  rig.Run(30s - 1ns);
  CHECK(rig.Transitions() == Words{"online a"});
  rig.Run(1ms);
  CHECK(rig.Transitions() == Words{"offline a"});
}

TEST_CASE("a flush ends every grace") {
  HubRig rig({.grace = 1h});
  rig.Open(1, "a");
  rig.Close(1, "a");
  bool flushed = false;
  rig.hub.Flush(kNever, [&] { flushed = true; });
  rig.Run();
  CHECK(flushed);
  CHECK(rig.Transitions() == Words{"online a", "offline a"});
}

TEST_CASE("the newer session replaces the older, whichever is reported first") {
  HubRig rig({.duplicates = Duplicates::kReplace});
  SUBCASE("in order") {
    rig.Open(1, "a", 1ms);
    rig.Open(2, "a");
  }
  SUBCASE("the older one's worker was slow") {
    rig.Open(2, "a");
    rig.Open(1, "a", 1ms);
  }
  rig.Run();
  REQUIRE(rig.commands.size() == 1);
  CHECK(rig.commands[0].session == 1);
  CHECK(rig.commands[0].reason == CloseReason::kReplaced);
  rig.Close(1, "a");
  rig.Run();
  CHECK(rig.Transitions() == Words{"online a"});
  CHECK(rig.Page().identities.at(0).sessions.at(0).id == rig.hub.FormatSessionId(2));
}

TEST_CASE("a claim is granted to one session, until it is dropped or closes") {
  HubRig rig({.duplicates = Duplicates::kRefuse, .grace = 1h});
  CHECK(rig.Claim(1, "a"));
  CHECK(rig.Claim(1, "a"));
  CHECK_FALSE(rig.Claim(2, "a"));
  CHECK(rig.Online().empty());
  rig.Post(SessionEvent::Type::kClaimDropped, 2, "a");
  CHECK_FALSE(rig.Claim(3, "a"));
  rig.Post(SessionEvent::Type::kClaimDropped, 1, "a");
  CHECK(rig.Claim(4, "a"));
  rig.Open(4, "a");
  CHECK_FALSE(rig.Claim(5, "a"));
  rig.Close(4, "a");
  CHECK(rig.Claim(6, "a"));
}

TEST_CASE("a claim that meets another waits for its outcome") {
  HubRig rig({.duplicates = Duplicates::kRefuse});
  REQUIRE(rig.Claim(1, "a"));
  std::optional<bool> granted;
  rig.hub.Claim(2, Identity("a"), [&](bool answer) { granted = answer; });
  rig.Run(4s);
  CHECK_FALSE(granted.has_value());
  SUBCASE("the first is turned away") {
    rig.Post(SessionEvent::Type::kClaimDropped, 1, "a");
    rig.Run(100ms);
    CHECK(granted == true);
  }
  SUBCASE("the first opens") {
    rig.Open(1, "a");
    rig.Run(100ms);
    CHECK(granted == false);
  }
}

TEST_CASE("pages list each identity once, in byte order") {
  HubRig rig;
  SessionId session = 0;
  for (const char* name : {"b", "a", "é", "b", "ab"}) rig.Open(++session, name);
  rig.Run();
  const PresencePage first = rig.Page("", 3);
  REQUIRE(first.identities.size() == 3);
  CHECK(first.more);
  CHECK(first.seq == rig.hub.last_seq());
  CHECK(first.identities[2].sessions.size() == 2);
  CHECK(rig.Page("b", 1).identities.at(0).identity == "é");
  CHECK_FALSE(rig.Page("b", 1).more);
  CHECK(rig.Online() == Words{"a", "ab", "b", "é"});
}

TEST_CASE("a command reaches every session of the identity") {
  using Status = IdentityResult::Status;
  HubRig rig;
  for (SessionId session = 1; session <= 40; ++session) rig.Open(session, "a");
  rig.Open(41, "ab");
  rig.Run();
  const auto send = [&](const char* identity, const char* body) {
    IdentityResult outcome;
    rig.hub.presence().Execute({IdentityCommand::Kind::kSend, identity, body},
                               [&](IdentityResult result) { outcome = std::move(result); });
    rig.Run();
    return outcome;
  };
  CHECK(send("a", "hello").sessions == 40);
  CHECK(rig.commands.size() == 40);
  CHECK(send("a", "refuse 1").status == Status::kDone);
  CHECK(send("a", "refuse all").cause == "cannot");
  CHECK(send("nobody", "hello").status == Status::kNotFound);
}

// Two workers each report in order, but one may be behind the other.
TEST_CASE("a snapshot and the events after it give the true state, for any interleaving") {
  for (unsigned seed = 0; seed < 20; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    HubRig rig({.grace = seed % 2 == 0 ? 0ms : 8ms});
    std::map<SessionId, std::string> open;
    std::array<std::deque<std::function<void()>>, 2> workers;
    const auto report = [&](size_t worker) {
      for (const auto& event : std::exchange(workers[worker], {})) event();
      rig.Run(3ms);
    };
    std::set<std::string> believed;
    for (SessionId id = 1; id <= 150; ++id) {
      const std::string name = open[id] = std::string(1, static_cast<char>('a' + random() % 5));
      workers[id % 2].emplace_back([&rig, id, name] { rig.Open(id, name); });
      while (open.size() > random() % 8) {
        const auto gone = open.extract(std::next(open.begin(), int(random() % open.size())));
        workers[gone.key() % 2].emplace_back(
            [&rig, key = gone.key(), who = gone.mapped()] { rig.Close(key, who); });
      }
      if (random() % 3 == 0) report(random() % 2);
      if (id != 50) continue;
      rig.seen = rig.Page().seq;
      for (const std::string& online : rig.Online()) believed.insert(online);
    }
    report(0);
    report(1);
    rig.Run(1s);
    for (const std::string& transition : rig.Transitions()) {
      const std::string name(1, transition.back());
      REQUIRE((transition.starts_with("online") ? believed.insert(name).second
                                                : believed.erase(name) == 1));
    }
    std::set<std::string> truth;
    for (const auto& [id, name] : open) truth.insert(name);
    CHECK(believed == truth);
  }
}

}  // namespace
}  // namespace idlegate
