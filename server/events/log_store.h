// The log's tables in SQLite: in a file under `state`, or else in memory.
#pragma once

#include <atomic>
#include <memory>
#include <string>
#include <vector>

#include "server/events/log_index.h"
#include "server/events/sqlite.h"

namespace idlegate {

// Its calls block, and throw Database::Error.
class LogStore {
 public:
  // Of the tables and of Record. A release reads every earlier one; tests/events has samples.
  static constexpr uint64_t kVersion = 1;
  static constexpr const char* kInMemory = ":memory:";

  struct Contents {
    std::vector<SegmentInfo> segments;
    Places places;
  };

  struct Changes {
    struct Records {
      SegmentInfo segment;  // `bytes` are its last bytes.
      std::string_view bytes;
      std::shared_ptr<const std::string> owner;
    };

    std::vector<LogIndex::Range> erased;
    std::vector<SegmentInfo> holes;
    std::vector<Records> records;
    std::vector<Event> undelivered;
    Places places;
    mutable std::atomic<bool> committed = false;  // Set on the store's thread.
  };

  // A stretch of the undelivered events, as JSON lines.
  struct Lines {
    uint64_t after = 0;  // For the next call.
    std::string text;    // Empty at the end.
  };

  // Writes nothing to a file that it cannot use.
  static std::unique_ptr<LogStore> Open(const std::string& path, uint64_t max_undelivered_bytes);
  // With `exclusive` it needs no room on the disk to read, but locks other processes out.
  LogStore(const std::string& path, uint64_t max_undelivered_bytes, bool exclusive = false);

  // It is exclusive, which would fail a takeover, and the disk has room again.
  [[nodiscard]] bool ShouldBeReopened() const { return exclusive_ && DiskHasRoomFor(0); }

  Contents Read();
  // All or nothing; but if it fails, it still tries to free what was erased.
  void Write(const Changes& changes);
  std::string Load(LogIndex::Range range);
  Lines ReadUndelivered(uint64_t after);

 private:
  void Examine();
  void CreateTables();
  [[nodiscard]] bool DiskHasRoomFor(uint64_t bytes) const;
  void CheckRoom(const Changes& changes) const;
  void MakeRoom(const Changes& changes);
  void Free(const Changes& changes);
  void Put(const Places& places);
  void Put(const SegmentInfo& segment);
  void AddUndelivered(std::string_view json);

  std::string path_;
  Database database_;
  uint64_t max_undelivered_bytes_;
  bool exclusive_;
};

}  // namespace idlegate
