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
  std::weak_ptr<const std::string> lent;  // For as long as any reader has it.
  bool unreadable = false;
};

// Knows no store, thread or clock.
class LogIndex {
 public:
  using Range = std::pair<uint64_t, uint64_t>;

  // What the store has yet to be told, besides new records.
  struct Edits {
    std::vector<Range> erased;
    std::set<uint64_t> changed;  // Segments, by where they begin.
  };

  // What may go, and what may not.
  struct Needs {
    uint64_t taken = 0;          // Every sink is past this position.
    uint64_t messages_from = 0;  // Messages from here on must stay.
    OriginPtr origin;            // Taken events stay only if they are of this origin,
    uint64_t history_from = 0;   // and have this number or a later one.
    uint64_t max_bytes = 0;
    uint64_t max_unstored = 0;
  };

  void Append(const OriginPtr& origin, uint64_t first_seq, const Record& record);
  // Adds a whole segment at the end. Without `bytes` it is one that the store has.
  void Adopt(const SegmentInfo& info, std::shared_ptr<std::string> bytes);
  void Trim(const Needs& needs);
  void MarkStored(uint64_t begin, uint64_t through);
  // Frees the stored segments that no sink will read soon.
  void Evict(uint64_t taken);

  // The first that ends after `position`, or null.
  [[nodiscard]] Segment* Find(uint64_t position);
  [[nodiscard]] const std::map<uint64_t, Segment>& segments() const { return segments_; }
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

  // Returns the one that follows it.
  Iterator Drop(Iterator segment);
  void Join(Iterator earlier, Iterator later);

  std::map<uint64_t, Segment> segments_;
  // These are of segments, by where they begin.
  std::set<uint64_t> with_messages_;
  std::set<uint64_t> holes_;
  std::set<uint64_t> in_memory_;
  uint64_t end_ = 0;
  uint64_t bytes_ = 0;
  uint64_t unstored_bytes_ = 0;
  bool open_ = false;
};

}  // namespace idlegate
