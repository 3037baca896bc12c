// An EventLog on a fake clock, with its real store, and the test in the place of two sinks.
#pragma once

#include <filesystem>

#include "server/events/feed.h"
#include "tests/events/hub_rig.h"

namespace idlegate {

class TemporaryDirectory {
 public:
  TemporaryDirectory() { REQUIRE(mkdtemp(path_.data()) != nullptr); }
  ~TemporaryDirectory() { std::filesystem::remove_all(path_); }
  TemporaryDirectory(const TemporaryDirectory&) = delete;
  TemporaryDirectory& operator=(const TemporaryDirectory&) = delete;

  [[nodiscard]] const std::string& path() const { return path_; }

 private:
  std::string path_ = std::filesystem::temp_directory_path() / "idlegate-XXXXXX";
};

class LogRig {
 public:
  // Takes over from `old`, if there is one.
  explicit LogRig(const Config& config = {}, LogRig* old = nullptr);

  void Message(std::string payload);
  // An event that is not a message.
  void Other(size_t padding = 0);
  // Takes up to `most` events, as a sink that delivers them.
  std::vector<Event> Read(Feed& feed, size_t most = SIZE_MAX);
  // Both sinks take all that there is.
  void Deliver() {
    Read(keeper);
    Read(onlooker);
  }
  // Waits until the store has all that it will take.
  void Store();
  // The store has a thread of its own, so this waits in real time too.
  void RunUntil(const std::function<bool()>& done);

  sim::FakeNetwork network{1};
  EventLoop loop{std::make_unique<sim::FakeKernel>(network)};
  EventFormat format{loop, "gw"};
  EventLog log;
  Feed keeper{log, "keeper", {}, true, [] {}};
  Feed onlooker{log, "onlooker", {}, false, [] {}};
};

}  // namespace idlegate
