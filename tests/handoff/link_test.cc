#include "server/handoff/cross_process_directory.h"

#include <doctest/doctest.h>

#include <optional>

#include "server/handoff/successor.h"
#include "tests/handoff/frames.h"
#include "tests/handoff/samples.h"
#include "tests/handoff/socket_pair.h"

namespace idlegate::handoff {
namespace {

using Type = SessionEvent::Type;

struct FakeSessions : SessionDirectory {
  void List(SessionQuery query, std::function<void(SessionPage)> done) override {
    SessionPage page;
    for (const SessionId id : ids) {
      if (id > query.after) page.sessions.push_back({.id = id, .listener = SampleListener()});
    }
    done(page);
  }
  void Execute(SessionCommand command, std::function<void(CommandResult)> done) override {
    commanded.push_back(command.session);
    done({});
  }

  std::vector<SessionId> ids;
  std::vector<SessionId> commanded;
};

struct FakeHub : Observer {
  void Publish(std::vector<SessionEvent>& batch) override {
    for (const SessionEvent& event : std::exchange(batch, {})) {
      events.emplace_back(event.session, event.type);
    }
  }
  [[nodiscard]] bool MessagesFull() const override { return full; }
  void Authorize(AuthRequest, std::function<void(AuthAnswer)>) override {}
  void Claim(SessionId, Identity, std::function<void(bool)> done) override { claim = done; }

  std::vector<std::pair<SessionId, Type>> events;
  bool full = false;
  std::function<void(bool)> claim;
};

struct Process {
  explicit Process(EventLoop& loop) : directory(loop, sessions, hub) {}

  FakeSessions sessions;
  FakeHub hub;
  CrossProcessDirectory directory;
};

// An old process with the sessions 2 and 4, and its successor with 1, 3 and 5.
struct Linked {
  Linked() {
    auto [old_end, new_end] = SocketPair();
    old_fd = old_end.get();
    old_sessions.ids = {2, 4};
    second.sessions.ids = {1, 3, 5};
    link.emplace(loop, std::make_shared<MessageChannel>(loop, MessageSocket(std::move(old_end))),
                 old_sessions, Successor::Hooks{[](Duration) {}, [] {}});
    second.directory.Add(
        {.fd = new_end.Release(), .owed = {Event(2, Type::kClose), Event(4, Type::kClose)}});
    second.directory.Resume();
  }

  static SessionEvent Event(SessionId id, Type type) {
    return {.type = type, .session = id, .listener = SampleListener()};
  }
  void Publish(SessionId id, Type type) {
    std::vector events{Event(id, type)};
    link->Publish(events);
  }
  // Everything here happens within a few turns.
  void Settle() {
    for (int turn = 0; turn < 10; ++turn) {
      loop.Post([] {});
      loop.Turn();
    }
  }
  void PassOnToThird() {
    second.directory.Pause();
    for (PredecessorState& state : second.directory.Export()) {
      state.fd = dup(state.fd);
      third.directory.Add(std::move(state));
    }
    second.directory.Retire(third.directory);
    third.directory.Resume();
  }

  EventLoop loop;
  int old_fd = -1;
  FakeSessions old_sessions;
  std::optional<Successor> link;
  Process second{loop};
  Process third{loop};
};

TEST_CASE_FIXTURE(Linked, "a page joins the sessions of both processes by id") {
  SessionPage page;
  second.directory.List({.after = 1, .limit = 3}, [&](SessionPage got) { page = std::move(got); });
  Settle();
  REQUIRE(page.sessions.size() == 3);
  for (size_t i = 0; i < 3; ++i) CHECK(page.sessions[i].id == i + 2);
  CHECK(page.more);
}

TEST_CASE_FIXTURE(Linked, "a command given during a takeover reaches the session's next holder") {
  second.directory.Pause();
  for (const SessionId id : {3, 4}) second.directory.Execute({.session = id}, [](const auto&) {});
  FakeSessions successor;
  second.directory.Retire(successor);
  CHECK(second.sessions.commanded.empty());
  CHECK(successor.commanded == std::vector<SessionId>{3, 4});
}

TEST_CASE_FIXTURE(Linked, "a claim that a takeover leaves unanswered is answered by the next") {
  std::optional<bool> granted;
  link->Claim(6, Identity("meter"), [&](bool answer) { granted = answer; });
  Settle();
  PassOnToThird();
  second.hub.claim(false);
  Settle();
  CHECK_FALSE(granted.has_value());
  third.hub.claim(true);
  Settle();
  CHECK(granted == true);
}

TEST_CASE_FIXTURE(Linked, "full sinks pause the old process's senders, until any holder has room") {
  second.hub.full = true;
  Publish(2, Type::kMessage);
  Settle();
  CHECK(link->MessagesFull());
  PassOnToThird();
  Settle();
  CHECK_FALSE(link->MessagesFull());
}

TEST_CASE_FIXTURE(Linked, "a message of a later release leaves the link standing") {
  const std::string later = Edited(Commit{}, [](wire::Message& message) {
    message.clear_kind();
    AddLaterField(message);
  });
  REQUIRE(write(old_fd, later.data(), later.size()) == std::ssize(later));
  Publish(2, Type::kMessage);
  Settle();
  CHECK(second.hub.events == decltype(second.hub.events){{2, Type::kMessage}});
}

TEST_CASE_FIXTURE(Linked, "each session of an old process that dies is ended exactly once") {
  Publish(2, Type::kClose);
  Publish(6, Type::kOpen);
  link->Claim(7, Identity("meter"), [](bool) {});
  Settle();
  PassOnToThird();
  link.reset();
  Settle();
  CHECK(second.hub.events == decltype(second.hub.events){{2, Type::kClose}, {6, Type::kOpen}});
  CHECK(third.hub.events ==
        decltype(third.hub.events){{4, Type::kClose}, {6, Type::kClose}, {7, Type::kClaimDropped}});
}

}  // namespace
}  // namespace idlegate::handoff
