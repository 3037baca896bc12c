// An EventHub on a fake clock, with the test in the place of the workers.
#pragma once

#include <doctest/doctest.h>

#include <string>
#include <vector>

#include "server/hub/event_hub.h"
#include "server/net/event_loop.h"
#include "tests/events/pipe.h"
#include "tests/sim/fake_kernel.h"

namespace idlegate {

using namespace std::chrono_literals;
using Words = std::vector<std::string>;

// The value of a member of an event, as text.
std::string MemberOf(const std::string& json, const char* key);
std::vector<std::string> SplitLines(const std::string& text);

struct Seen {
  EventType type;
  uint64_t seq;
  std::string json;
};

struct RigOptions {
  Duplicates duplicates = Duplicates::kAllow;
  Duration grace{};
  EventsConfig events{.to_stdout = false};
  std::string node = "gw";
  int out_fd = -1;
  bool start = true;
};

class HubRig final : public SessionDirectory {
 public:
  explicit HubRig(const RigOptions& options = {});

  // These leave the event in the inbox.
  void Post(SessionEvent::Type type, SessionId session, std::string_view identity = {},
            std::string payload = {}, Duration ago = {});
  void Open(SessionId session, std::string_view identity = {}, Duration ago = {}) {
    Post(SessionEvent::Type::kOpen, session, identity, {}, ago);
  }
  void Close(SessionId session, std::string_view identity = {}) {
    Post(SessionEvent::Type::kClose, session, identity);
  }

  // Runs the loop while that much time passes.
  void Run(Duration length = 10ms);
  bool Claim(SessionId session, std::string_view identity);
  // Flushes the hub, and returns all that came out of `pipe`.
  std::string ReadAll(Pipe& pipe);

  // What a reader of the stream gets that follows `seq`.
  std::vector<Seen> History(uint64_t seq);
  // "online a", "offline a" and so on, since the last call.
  Words Transitions();
  PresencePage Page(const std::string& after = "", size_t limit = 1000);
  Words Online();

  void List(SessionQuery, std::function<void(SessionPage)> done) override { done({}); }
  void Send(const BroadcastPtr&, const SessionIds&, ReachHandler done) override { done({}); }
  void Execute(SessionCommand command, std::function<void(CommandResult)> done) override;

  sim::FakeNetwork network{1};
  EventLoop loop{std::make_unique<sim::FakeKernel>(network)};
  std::shared_ptr<ListenerConfig> listener = std::make_shared<ListenerConfig>();
  std::vector<SessionCommand> commands;
  uint64_t seen = 0;
  EventHub hub;
};

}  // namespace idlegate
