#include "server/events/backlog.h"

#include "tests/events/hub_rig.h"

namespace idlegate {
namespace {

struct BacklogRig {
  explicit BacklogRig(bool keeps_messages) : backlog(format, keeps_messages) {}

  // Each takes an eighth of the room.
  void Push(int count, EventType type = EventType::kOpen) {
    for (; count > 0; --count) {
      backlog.Push(
          std::make_shared<Event>(Event{type, ++seq, std::string(Backlog::kMaxBytes / 8, 'x')}));
    }
  }

  Words TakeAll() {
    Words taken;
    for (; backlog.Batch(1, 1) == 1; backlog.Pop(1)) {
      const Event& event = backlog[0];
      taken.push_back(event.type == EventType::kGap
                          ? MemberOf(event.json, "from") + ".." + MemberOf(event.json, "to")
                          : std::to_string(event.seq));
    }
    return taken;
  }

  EventLoop loop;
  EventFormat format{loop, "gw"};
  Backlog backlog;
  uint64_t seq = 0;
};

TEST_CASE("a full backlog ends in a gap, with no later event to push it out") {
  BacklogRig rig(false);
  rig.Push(9);
  rig.Push(2, EventType::kMessage);
  CHECK(rig.backlog.dropped() == 3);
  CHECK(rig.TakeAll() == Words{"1", "2", "3", "4", "5", "6", "7", "8", "9..11"});
  CHECK(rig.backlog.bytes() == 0);
}

TEST_CASE("a backlog takes events again only once it has real room") {
  BacklogRig rig(false);
  rig.Push(9);
  rig.backlog.Pop(1);
  rig.Push(1);
  rig.backlog.Pop(5);
  rig.Push(1);
  CHECK(rig.TakeAll() == Words{"7", "8", "9..10", "11"});
}

TEST_CASE("kept messages pass a full backlog, and take none of its room") {
  BacklogRig rig(true);
  rig.Push(1, EventType::kMessage);
  rig.Push(9);
  rig.Push(1, EventType::kMessage);
  rig.Push(1);
  rig.backlog.Pop(8);
  CHECK(rig.TakeAll() == Words{"9", "10..10", "11", "12..12"});
}

TEST_CASE("senders are held back while stdout is stuck, and no message is lost") {
  Pipe pipe;
  HubRig rig({.events = {.history = 0}, .out_fd = pipe.writer.get()});
  const std::string payload(size_t{256} << 10, 'm');
  bool taken_from_inbox = false;
  SUBCASE("in the inbox") {}
  SUBCASE("in the backlog") { taken_from_inbox = true; }
  size_t sent = 0;
  for (; sent < 100 && !rig.hub.MessagesFull(); ++sent) {
    rig.Post(SessionEvent::Type::kMessage, 1, {}, payload);
    if (taken_from_inbox) rig.Run();
  }
  CHECK(sent <= 34);
  CHECK(SplitLines(rig.ReadAll(pipe)).size() == sent + 1);
  CHECK_FALSE(rig.hub.MessagesFull());
  CHECK(rig.hub.Stats().sinks.at(0).dropped == 0);
}

TEST_CASE("a flush gives up on a stuck reader at its deadline") {
  Pipe pipe;
  HubRig rig({.events = {}, .out_fd = pipe.writer.get()});
  for (SessionId id = 1; id <= 1000; ++id) rig.Open(id);
  bool done = false;
  rig.hub.Flush(rig.network.now + 5s, [&] { done = true; });
  pipe.WaitUntilFull();
  rig.Run(5s - 1ns);
  CHECK_FALSE(done);
  rig.Run(1ms);
  CHECK(done);
}

}  // namespace
}  // namespace idlegate
