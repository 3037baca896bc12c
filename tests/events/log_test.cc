#include <filesystem>
#include <fstream>
#include <random>

#include "tests/events/log_rig.h"

namespace idlegate {
namespace {

constexpr size_t kKiB = 1024;

// What a consumer knows: the numbers that it has had, as events or within gaps.
struct Receiver {
  void Take(const Event& event) {
    const std::string json(event.json);
    uint64_t& last = last_seq[event.origin->boot];
    if (event.type == EventType::kGap) {
      REQUIRE(MemberOf(json, "from") == std::to_string(last + 1));
      ++gaps;
    } else {
      REQUIRE(event.seq == last + 1);
      REQUIRE(json.starts_with("{\"seq\":" + std::to_string(event.seq) + ","));
    }
    if (event.type == EventType::kMessage) messages.push_back(MemberOf(json, "text"));
    last = event.seq;
  }

  void TakeAll(LogRig& rig, Feed& feed) {
    for (const Event& event : rig.Read(feed)) Take(event);
  }

  std::map<std::string, uint64_t> last_seq;
  Words messages;
  int gaps = 0;
};

std::string Contents(const std::filesystem::path& path) {
  std::ifstream file(path, std::ios::binary);
  return {std::istreambuf_iterator<char>(file), {}};
}

TEST_CASE("a message of any size reads back as itself, ahead of the events that followed it") {
  for (const size_t size : {size_t{0}, 15 * kKiB, 15 * kKiB + 1, 112 * kKiB, 3000 * kKiB}) {
    CAPTURE(size);
    LogRig rig;
    std::string text;
    while (text.size() + 3 <= size) text += "\x01é";
    text.resize(size, '"');
    rig.Message(text);
    rig.Other();
    rig.Message(std::string(size, '\xff') + '\xff');
    const std::vector<Event> events = rig.Read(rig.keeper);
    REQUIRE(events.size() == 3);
    CHECK((MemberOf(std::string(events[0].json), "text") == text));
    CHECK(events[1].type == EventType::kOpen);
    CHECK(
        (MemberOf(std::string(events[2].json), "base64") == Base64(std::string(size + 1, '\xff'))));
  }
}

TEST_CASE("a sink that is away for longer than the log lasts gets one gap, and holds up no other") {
  LogRig rig;
  Receiver present;
  for (int i = 0; i < 600; ++i) {
    rig.Other(100 * kKiB);
    present.TakeAll(rig, rig.keeper);
    REQUIRE(rig.log.index().bytes() <= EventLog::kMaxBytesInMemory + Segment::kMaxSize);
  }
  CHECK(present.gaps == 0);
  Receiver away;
  away.TakeAll(rig, rig.onlooker);
  CHECK(away.gaps == 1);
  CHECK(away.last_seq == present.last_seq);
  CHECK(rig.onlooker.dropped() > 250);
}

TEST_CASE("messages fill the log and stay, while other events go on") {
  const TemporaryDirectory state;
  LogRig rig({.events = {.max_size = 4096 * kKiB}, .state = state.path()});
  size_t sent = 0;
  for (; rig.log.room().usual > 0; ++sent) {
    rig.Message(std::string(10 * kKiB, 'm'));
    rig.Store();
  }
  CHECK(sent > 340);
  CHECK(rig.log.Obstacle() == "the event log is full");
  CHECK(rig.log.room().last_messages > 0);

  Receiver onlooker;
  for (int i = 0; i < 200; ++i) {
    rig.Other(50 * kKiB);
    onlooker.TakeAll(rig, rig.onlooker);
  }
  CHECK(onlooker.gaps == 0);
  CHECK(rig.log.index().bytes() < 4500 * kKiB);

  Receiver keeper;
  keeper.TakeAll(rig, rig.keeper);
  CHECK(keeper.messages.size() == sent);
  CHECK(keeper.gaps == 1);
  CHECK(rig.log.Obstacle().empty());
}

TEST_CASE("a sink that is sent no messages pauses nobody") {
  LogRig rig;
  for (int i = 0; i < 50; ++i) {
    rig.Message(std::string(1000 * kKiB, 'm'));
    rig.Read(rig.keeper);
    rig.Store();
    REQUIRE(rig.log.room().usual > 0);
  }
}

TEST_CASE("an event that is set aside is stored once, also when the end overtakes its write") {
  LogRig rig;
  rig.Message("refused");
  REQUIRE(rig.keeper.Batch(1, 1) == 1);
  const std::string line = std::string(rig.keeper[0].json) + "\n";
  rig.keeper.SetAside();
  LogStorage& storage = rig.log.storage();
  // Reading begins a write, whose outcome the loop does not learn before the next.
  storage.ReadUndelivered(0, [](const LogStore::Lines&) {});
  REQUIRE(storage.WriteNow(LogStorage::History::kLeftOut));
  std::optional<LogStore::Lines> later;
  storage.ReadUndelivered(line.size(), [&](LogStore::Lines lines) { later = std::move(lines); });
  rig.RunUntil([&] { return later.has_value(); });
  CHECK(later->text.empty());
}

TEST_CASE("the end counts the messages that are lost, and with a directory there are none") {
  const TemporaryDirectory state;
  for (const bool durable : {false, true}) {
    LogRig rig({.state = durable ? state.path() : ""});
    rig.Message("delivered");
    rig.Read(rig.keeper);
    for (const size_t size : {size_t{1}, 500 * kKiB, size_t{1}})
      rig.Message(std::string(size, 'm'));
    rig.Other();
    CHECK(rig.log.Finish() == (durable ? 0 : 3));
  }
}

TEST_CASE(
    "through restarts and takeovers at random, each sink gets each number once and in order") {
  for (uint32_t seed = 1; seed <= 9; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const TemporaryDirectory state;
    Config config{.events = {.history = size_t{seed} % 2 * 100, .max_size = 2048 * kKiB},
                  .state = seed % 3 == 0 ? "" : state.path()};
    auto rig = std::make_unique<LogRig>(config);
    Words sent;
    Receiver keeper;
    Receiver onlooker;
    for (int step = 0; step < 400; ++step) {
      const size_t choice = random() % 100;
      CAPTURE(step);
      CAPTURE(choice);
      const size_t size = random() % (size_t{1} << (random() % 19));
      if (choice < 45 && rig->log.room().usual > 0) {
        rig->Message(sent.emplace_back(std::to_string(step) + std::string(size, 'm')));
      } else if (choice < 85) {
        rig->Other(size);
      } else if (choice < 89) {
        for (const Event& event : rig->Read(rig->keeper, random() % 30)) keeper.Take(event);
      } else if (choice < 92) {
        for (const Event& event : rig->Read(rig->onlooker, random() % 30)) onlooker.Take(event);
      } else if (choice < 96) {
        rig->Store();
      } else if (choice < 98 && !config.state.empty()) {
        REQUIRE(rig->log.Finish() == 0);
        rig.reset();
        rig = std::make_unique<LogRig>(config);
      } else {
        if (step > 200) config.state = state.path();
        rig = std::make_unique<LogRig>(config, rig.get());
      }
    }
    keeper.TakeAll(*rig, rig->keeper);
    onlooker.TakeAll(*rig, rig->onlooker);
    CHECK((keeper.messages == sent));
    CHECK(keeper.last_seq == onlooker.last_seq);
  }
}

uint64_t StoredBytes(const TemporaryDirectory& state) {
  return Database(state.path() + "/events.db").Number("SELECT sum(length(bytes)) FROM records");
}

TEST_CASE("what every sink takes in time is not stored, until a takeover needs it as history") {
  const TemporaryDirectory state;
  const Config config{.events = {.history = 300}, .state = state.path()};
  LogRig old(config);
  for (int i = 0; i < 1000; ++i) {
    old.Other(10 * kKiB);
    old.Deliver();
    old.loop.timer().HandleTimeout(old.network.now += 10ms);
  }
  // The store answers in order, so no write is under way after this.
  old.log.storage().ReadNow();
  CHECK(StoredBytes(state) == 0);

  LogRig next(config, &old);
  REQUIRE(next.log.HistoryFloor() == 700);
  Cursor reader(next.log, [] {});
  reader.MoveAfter(700);
  uint64_t seq = 700;
  next.RunUntil([&] {
    while (const Cursor::Piece* piece = reader.Next()) REQUIRE(piece->seq == ++seq);
    return seq == 1000;
  });
}

TEST_CASE("history beyond what memory may hold is stored") {
  const TemporaryDirectory state;
  LogRig rig({.state = state.path()});
  for (int i = 0; i < 300; ++i) {
    rig.Other(100 * kKiB);
    rig.Deliver();
    rig.Store();
  }
  uint64_t held = 0;
  for (const auto& [begin, segment] : rig.log.index().segments())
    held += segment.held ? segment.size() : 0;
  CHECK(rig.log.HistoryFloor() == 0);
  CHECK(held <= LogIndex::kMaxCachedHistory + LogStorage::kWriteAtOnce);
}

TEST_CASE(
    "after a crash, each sink gets what it had not taken, whatever was left unstored before") {
  for (uint32_t seed = 1; seed <= 5; ++seed) {
    CAPTURE(seed);
    std::mt19937 random(seed);
    const TemporaryDirectory state;
    const Config config{.events = {.history = size_t{seed} * 10}, .state = state.path()};
    auto rig = std::make_unique<LogRig>(config);
    for (int crash = 0; crash < 6; ++crash) {
      for (size_t left = random() % 60; left > 0; --left) {
        rig->Other(random() % (40 * kKiB));
        if (random() % 10 == 0) rig->Store();
        rig->Deliver();
      }
      Words owed(1 + random() % 5, "owed " + std::to_string(crash));
      for (const std::string& text : owed) rig->Message(text);
      rig->Read(rig->onlooker);
      rig->Store();
      rig.reset();

      rig = std::make_unique<LogRig>(config);
      Words delivered;
      for (const Event& event : rig->Read(rig->keeper)) {
        delivered.push_back(MemberOf(std::string(event.json), "text"));
      }
      REQUIRE((delivered == owed));
      REQUIRE(rig->Read(rig->onlooker).empty());
    }
  }
}

TEST_CASE("a directory serves one gateway") {
  const TemporaryDirectory state;
  const LogRig first({.state = state.path()});
  CHECK_THROWS_AS(LogRig({.state = state.path()}), StateDirectory::InUse);
}

TEST_CASE("a file that cannot be used pauses messages, and is left as it is") {
  const TemporaryDirectory state;
  const std::filesystem::path path = state.path() + "/events.db";
  std::filesystem::copy(SAMPLES "/events-1.db", path);
  std::fstream file(path, std::ios::in | std::ios::out | std::ios::binary);
  std::string cause;
  SUBCASE("of a newer release") {
    file.seekp(63).put(2);
    cause = "newer release";
  }
  SUBCASE("of another program") {
    file.seekp(68).put('x');
    cause = "not an event log";
  }
  SUBCASE("damaged") {
    file.seekp(2 * 8192) << std::string(8192, 'x');
    cause = "damaged";
  }
  file.close();
  const std::string before = Contents(path);
  {
    LogRig rig({.state = state.path()});
    CAPTURE(rig.log.Obstacle());
    CHECK(rig.log.Obstacle().find(cause) != std::string::npos);
    CHECK(rig.log.room().usual <= 0);
    rig.Other();
    CHECK(rig.Read(rig.keeper).size() == 1);
    rig.log.Finish();
  }
  CHECK((Contents(path) == before));
}

// Of the boot 5a3b1e00: "first", which "keeper" has taken; "refused", which it has set aside; an
// `open`; 40,000 times m; and "last".
TEST_CASE("the stored log of version 1 can be read") {
  const TemporaryDirectory state;
  std::filesystem::copy(SAMPLES "/events-1.db", state.path() + "/events.db");
  LogRig rig({.state = state.path()});
  Receiver keeper{.last_seq = {{"5a3b1e00", 2}}};
  keeper.TakeAll(rig, rig.keeper);
  CHECK((keeper.messages == Words{std::string(40'000, 'm'), "last"}));
  CHECK(keeper.last_seq.at("5a3b1e00") == 5);
  CHECK(rig.Read(rig.onlooker).size() == 5);

  std::optional<std::string> undelivered;
  rig.log.storage().ReadUndelivered(
      0, [&](const LogStore::Lines& lines) { undelivered = lines.text; });
  rig.RunUntil([&] { return undelivered.has_value(); });
  CHECK(MemberOf(undelivered.value_or(""), "text") == "refused");
}

}  // namespace
}  // namespace idlegate
