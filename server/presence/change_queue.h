// The changes of this node's presence that Redis has yet to confirm.
#pragma once

#include <deque>
#include <optional>
#include <set>
#include <string>

#include "server/events/redis/connection.h"
#include "server/presence/presence.h"

namespace idlegate {

// A review restates all that the node holds, so that Redis can drop whatever else it has of it.
// One follows each new connection, and stands in for the changes that an overflow dropped.
class ChangeQueue {
 public:
  static constexpr size_t kMaxChanges = 65536;

  struct Change {
    Presence::Change kind = Presence::Change::kArrived;
    Identity identity;
    TimePoint time;
    std::string details;
    std::string sessions;  // Ids, each followed by a space.
    TimePoint presented;
    bool replaces = false;
  };

  // What a takeover carries.
  struct State {
    std::deque<Change> changes;
    bool overflowed = false;
  };

  ChangeQueue(const EventFormat& format, const Presence& presence)
      : format_(format), presence_(presence) {}

  void Push(Presence::Change kind, const Identity& identity, TimePoint time,
            std::string_view details);
  void BeginReview();
  // For a Redis that has lost data: first restates what the node held before the queued changes.
  void BeginRestore();
  // The queue overflowed and has since drained. It takes no changes until BeginReview().
  [[nodiscard]] bool needs_review() const { return overflowed_ && changes_.empty(); }

  // How many changes from the front make the next batch of the restore, or 0 once that is over.
  size_t RestoreBatch(size_t max_changes);
  // How many make the next ordinary batch. A review adds its changes to the queue here.
  size_t Batch(size_t max_changes);
  [[nodiscard]] bool EndsReview(size_t count) const { return review_end_ && count >= *review_end_; }
  // Appends the first `count` changes, as arguments of the script's verb `sync`.
  void Write(size_t count, const ClockOffset& redis_clock, RedisWords& out) const;
  void Pop(size_t count);

  [[nodiscard]] size_t size() const { return changes_.size(); }
  [[nodiscard]] uint64_t dropped() const { return dropped_; }

  [[nodiscard]] State Export() const { return {changes_, overflowed_}; }
  void Import(State state) {
    changes_ = std::move(state.changes);
    overflowed_ = state.overflowed;
  }

 private:
  struct Restore {
    size_t scanned = 0;                         // How many queued changes have been examined.
    std::set<std::string, std::less<>> queued;  // The identities of those changes.
    Identity through;                           // The last held identity that was examined.
  };

  [[nodiscard]] Change Describe(Presence::Change kind, const Identity& identity, TimePoint time,
                                std::string_view details) const;

  const EventFormat& format_;
  const Presence& presence_;
  std::deque<Change> changes_;
  bool overflowed_ = false;
  std::optional<Restore> restore_;
  std::optional<Identity> reviewed_through_;  // Set while a review has identities left to queue.
  std::optional<size_t> review_end_;  // Once all are queued, how many changes end the review.
  uint64_t dropped_ = 0;
};

}  // namespace idlegate
