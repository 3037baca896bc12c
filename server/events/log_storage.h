// Keeps the log's index and its store in step, with the store on a thread of its own.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/events/log_store.h"
#include "server/events/state_directory.h"
#include "server/net/alarm.h"
#include "server/outbound/loop_thread.h"

namespace idlegate {

// Lives on the control loop. The store is in memory until Attach().
class LogStorage {
 public:
  using Bytes = std::shared_ptr<const std::string>;

  static constexpr uint64_t kWriteAtOnce = uint64_t{1} << 20;

  struct Hooks {
    std::function<Places()> places;
    std::function<void()> on_change;  // A write has ended, or a read has failed.
  };

  LogStorage(EventLoop& loop, LogIndex& index, Hooks hooks);
  ~LogStorage();

  // Moves to the directory. If `predecessor` is not empty, it is the Id() of the one that the old
  // process of a takeover uses. Throws std::runtime_error, and then stays in memory.
  void Attach(const std::string& path, const std::string& predecessor, uint64_t max_bytes);
  // Lets go of the directory, and stores nothing more.
  void Detach();
  // Empty in memory.
  [[nodiscard]] std::string directory_id() const { return directory_ ? directory_->Id() : ""; }
  [[nodiscard]] bool durable() const { return directory_.has_value(); }
  // Empty while the store works.
  [[nodiscard]] const std::string& trouble() const { return trouble_; }

  // Writes soon, if there is anything to write.
  void Schedule();
  void set_paused(bool paused) { paused_ = paused; }
  void AddUndelivered(Event event) { undelivered_.push_back(std::move(event)); }
  // `done` gets null if the segment has gone or cannot be read.
  void Load(const Segment& segment, std::function<void(Bytes)> done);
  // For a segment whose records make no sense.
  void Condemn(uint64_t begin);
  void ReadUndelivered(uint64_t after, std::function<void(LogStore::Lines)> done);

  // These block.
  LogStore::Contents ReadNow();
  Bytes LoadNow(const Segment& segment);
  // Returns whether all is stored.
  bool WriteNow();

 private:
  using Changes = std::shared_ptr<const LogStore::Changes>;
  using Opener = std::function<std::unique_ptr<LogStore>()>;
  using Failure = std::optional<Database::Error>;

  // Runs `call` on the store's thread, and then `done` here.
  void Ask(std::function<void(LogStore&)> call, std::function<void(const Failure&)> done);
  Failure AskNow(std::function<void(LogStore&)> call);
  Failure Call(const std::function<void(LogStore&)>& call);

  [[nodiscard]] bool HasWork() const;
  void Write();
  Changes Gather();
  void Written(const Changes& changes, const Failure& failure);
  // Puts changes that may not have been stored back among those to store.
  void TakeBack(const LogStore::Changes& changes);
  void Loaded(LogIndex::Range range, Bytes bytes, const Failure& failure);
  void Fail(const Database::Error& error);

  EventLoop& loop_;
  LogIndex& index_;
  Hooks hooks_;
  std::string path_ = "memory";
  std::optional<StateDirectory> directory_;
  std::vector<Event> undelivered_;
  Places stored_places_;
  Changes writing_;
  std::map<uint64_t, std::vector<std::function<void(Bytes)>>> loading_;
  std::string trouble_;
  bool empty_ = false;  // The file was, when it was attached.
  bool written_ = false;
  bool damaged_ = false;
  bool paused_ = true;
  Alarm write_{loop_, [this] { Write(); }};

  // Only the thread touches these two.
  Opener open_;
  std::unique_ptr<LogStore> store_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
  LoopThread thread_{"log"};
};

}  // namespace idlegate
