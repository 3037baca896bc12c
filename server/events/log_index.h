// Which segments the log has, which of them are in memory, and which go when it is full.
#pragma once

#include <map>
#include <memory>
#include <optional>
#include <set>
#include <string>
#include <utility>
#include <vector>

#include "server/events/record.h"

namespace idlegate {

struct Segment : SegmentInfo {
  uint64_t stored = 0;  // The position up to which the store has it.
  // Never reallocated, so that views of it stay good while it grows.
  std::shared_ptr<std::string> held;
  std::weak_ptr<const std::string> lent;  // Valid while the index or any reader holds the bytes.
  bool has_rows = false;  // The store may have something of it, which a drop must erase.
  bool unreadable = false;
};

// Knows no store, thread or clock.
class LogIndex {
 public:
  using Range = std::pair<uint64_t, uint64_t>;

  // How much history may stay in memory instead of being stored. The default history fits.
  static constexpr uint64_t kMaxCachedHistory = uint64_t{20} << 20;

  // What the store has yet to be told, besides new records.
  struct Edits {
    std::vector<Range> erased;
    std::set<uint64_t> changed;  // Segments, by where they begin.
  };

  // The limits within which Trim() drops segments.
  struct Needs {
    uint64_t taken = 0;          // Every sink is past this position.
    uint64_t messages_from = 0;  // Messages from here on must stay.
    OriginPtr origin;            // Only events of this origin are kept as history.
    uint64_t history_from = 0;   // The oldest `seq` that is kept as history.
    uint64_t max_bytes = 0;
    uint64_t max_unstored = 0;
  };

  void Append(const OriginPtr& origin, uint64_t first_seq, const Record& record);
  // Adds a whole segment at the end. Without `bytes` it is one that the store has.
  void Adopt(const SegmentInfo& info, std::shared_ptr<std::string> bytes);
  void Trim(const Needs& needs);
  void MarkStored(uint64_t begin, uint64_t through);
  void MarkHasRows(uint64_t begin) { segments_.at(begin).has_rows = true; }
  // Frees the stored segments that no sink will read soon. An unstored one that every sink has
  // taken is only history, which need not outlast the process, so it is cached and not stored.
  void Evict(uint64_t taken);
  // Queues the cached history for the store, where the next process of a takeover finds it.
  void UncacheHistory();

  // The first that ends after `position`, or null.
  [[nodiscard]] Segment* Find(uint64_t position);
  [[nodiscard]] const std::map<uint64_t, Segment>& segments() const { return segments_; }
  // Like unstored_bytes(), it leaves out the cached history.
  [[nodiscard]] const std::set<uint64_t>& in_memory() const { return in_memory_; }
  // Records may still be added to it.
  [[nodiscard]] bool IsOpen(const Segment& segment) const { return open_ && segment.end == end_; }
  [[nodiscard]] uint64_t end() const { return end_; }
  [[nodiscard]] uint64_t bytes() const { return bytes_; }
  [[nodiscard]] uint64_t unstored_bytes() const { return unstored_bytes_; }
  [[nodiscard]] uint64_t BytesIn(Range range) const;
  // From the first segment after `position` that has a message, to the end of the last.
  [[nodiscard]] Range MessageSpan(uint64_t position) const;

  Edits edits;

 private:
  using Iterator = std::map<uint64_t, Segment>::iterator;

  // Leaves a hole in its place, and returns the next segment.
  Iterator Drop(Iterator segment);
  void Join(Iterator earlier, Iterator later);

  std::map<uint64_t, Segment> segments_;
  // These sets hold the positions at which segments begin.
  std::set<uint64_t> with_messages_;
  std::set<uint64_t> holes_;
  std::set<uint64_t> in_memory_;
  std::set<uint64_t> cached_history_;
  uint64_t end_ = 0;
  uint64_t bytes_ = 0;
  uint64_t unstored_bytes_ = 0;
  bool open_ = false;
};

}  // namespace idlegate
