#include "server/handoff/old_processes.h"

#include <doctest/doctest.h>

#include <optional>

#include "server/handoff/event_forwarder.h"
#include "tests/handoff/frames.h"
#include "tests/handoff/socket_pair.h"

namespace idlegate::handoff {
namespace {

using namespace std::chrono_literals;
using Type = SessionEvent::Type;
using Published = std::vector<std::pair<SessionId, Type>>;

struct FakeHub : Observer {
  void Publish(std::vector<SessionEvent>& batch) override {
    for (const SessionEvent& event : std::exchange(batch, {})) {
      events.emplace_back(event.session, event.type);
    }
  }
  [[nodiscard]] bool MessagesFull() const override { return full; }
  [[nodiscard]] bool LastMessagesFull() const override { return false; }
  void Authorize(AuthRequest, std::function<void(AuthAnswer)>) override {}
  void Claim(SessionId, Identity, std::function<void(bool)>) override {}

  Published events;
  bool full = false;
};

// An old process with the sessions 2 and 4, and the one that took it over.
struct Linked {
  Linked() {
    auto [old_end, new_end] = SocketPair();
    old_fd = old_end.get();
    old.emplace(std::make_shared<MessageChannel>(loop, MessageSocket(std::move(old_end))),
                [this](Duration over) { ordered = over; });
    processes.Add(
        {.fd = new_end.Release(), .owed = {Event(2, Type::kClose), Event(4, Type::kClose)}},
        kFormatVersion);
    processes.Drain(1h, [this] { drained = true; });
  }

  static SessionEvent Event(SessionId id, Type type) {
    return {.type = type, .session = id, .listener = SampleListener()};
  }
  void Publish(SessionId id, Type type) {
    std::vector events{Event(id, type)};
    old->Publish(events);
  }
  // Everything here happens within a few turns.
  void Settle() {
    for (int turn = 0; turn < 10; ++turn) {
      loop.Post([] {});
      loop.Turn();
    }
  }

  EventLoop loop;
  FakeHub hub;
  OldProcesses processes{loop, hub};
  std::optional<EventForwarder> old;
  int old_fd = -1;
  Duration ordered{};
  bool drained = false;
};

TEST_CASE_FIXTURE(Linked, "the old process is told its span, and when the sinks are full") {
  Settle();
  CHECK(ordered == 1h);
  CHECK_FALSE(old->MessagesFull());
  hub.full = true;
  Publish(2, Type::kMessage);
  Settle();
  CHECK(old->MessagesFull());
  CHECK_FALSE(old->LastMessagesFull());
}

TEST_CASE_FIXTURE(Linked, "an old process reads no message once the new one is gone") {
  processes.Disown();
  Settle();
  CHECK(old->MessagesFull());
  CHECK(old->LastMessagesFull());
}

TEST_CASE_FIXTURE(Linked, "a message of a later release is skipped") {
  const std::string later = Edited(Commit{}, [](wire::Message& message) {
    message.clear_kind();
    AddLaterField(message);
  });
  REQUIRE(write(old_fd, later.data(), later.size()) == std::ssize(later));
  Publish(2, Type::kMessage);
  Settle();
  CHECK(hub.events == Published{{2, Type::kMessage}});
}

TEST_CASE_FIXTURE(Linked, "each session of an old process that dies is ended exactly once") {
  Publish(2, Type::kClose);
  Publish(6, Type::kOpen);
  Settle();
  CHECK_FALSE(processes.Holds(2));
  CHECK(processes.Holds(6));
  CHECK_FALSE(drained);
  old.reset();
  Settle();
  CHECK(hub.events ==
        Published{{2, Type::kClose}, {6, Type::kOpen}, {4, Type::kClose}, {6, Type::kClose}});
  CHECK(drained);
}

}  // namespace
}  // namespace idlegate::handoff
