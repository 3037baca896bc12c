// Keeps the log's index and its store in step, with the store on a thread of its own.
#pragma once

#include <deque>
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

  enum class History : uint8_t { kLeftOut, kStored };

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

  // Has events stored in time to outlast a crash, unless every sink takes them first. Every sink
  // is past the position `taken`.
  void Schedule(uint64_t taken);
  void set_paused(bool paused) { paused_ = paused; }
  void AddUndelivered(Event event) { undelivered_.push_back(std::move(event)); }
  // `done` gets null if the segment has gone or cannot be read.
  void Load(const Segment& segment, std::function<void(Bytes)> done);
  // Reports a segment whose records cannot be parsed, which counts as damage.
  void Condemn(uint64_t begin);
  void ReadUndelivered(uint64_t after, std::function<void(LogStore::Lines)> done);

  // These block the control loop until the store answers.
  LogStore::Contents ReadNow();
  Bytes LoadNow(const Segment& segment);
  // Returns whether the write succeeded.
  bool WriteNow(History history);

 private:
  using Changes = std::shared_ptr<const LogStore::Changes>;
  using Opener = std::function<std::unique_ptr<LogStore>()>;
  using Failure = std::optional<Database::Error>;

  // The events before `end` must be taken by every sink, or on their way to the store, by `due`.
  struct Deadline {
    uint64_t end;
    TimePoint due;
  };

  // Runs `call` on the store's thread, and then `done` here.
  void Ask(std::function<void(LogStore&)> call, std::function<void(const Failure&)> done);
  Failure AskNow(std::function<void(LogStore&)> call);
  Failure Call(const std::function<void(LogStore&)>& call);

  void UpdateDeadlines();
  [[nodiscard]] TimePoint RecordsDue() const;
  // Whether there is something other than records to write.
  [[nodiscard]] bool HasEdits() const;
  void Write();
  Changes Gather(bool with_records);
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
  uint64_t stored_end_ = 0;     // The store has no record past this position.
  uint64_t taken_ = 0;          // As Schedule() was last told.
  uint64_t scheduled_end_ = 0;  // Events up to this position have been given a deadline.
  std::deque<Deadline> deadlines_;
  TimePoint edits_due_ = kNever;
  Changes writing_;
  std::map<uint64_t, std::vector<std::function<void(Bytes)>>> loading_;
  std::string trouble_;
  bool empty_ = false;  // The file was empty when it was attached.
  bool damaged_ = false;
  bool paused_ = true;
  Alarm write_{loop_, [this] { Write(); }};

  // Only the store's thread touches `open_` and `store_`.
  Opener open_;
  std::unique_ptr<LogStore> store_;
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
  LoopThread thread_{"log"};
};

}  // namespace idlegate
