#include "server/presence/change_queue.h"

#include <algorithm>
#include <array>
#include <vector>

#include "server/presence/presence_directory.h"

namespace idlegate {

void ChangeQueue::Push(Presence::Change kind, const Identity& identity, TimePoint time,
                       std::string_view details) {
  overflowed_ = overflowed_ || changes_.size() >= kMaxChanges;
  if (overflowed_) {
    ++dropped_;
    return;
  }
  changes_.push_back(Describe(kind, identity, time, details));
}

ChangeQueue::Change ChangeQueue::Describe(Presence::Change kind, const Identity& identity,
                                          TimePoint time, std::string_view details) const {
  Change change{kind, identity, time, std::string(details)};
  if (details.empty()) JsonWriter(change.details).Text("identity", identity.text());
  const auto holding = presence_.Find(identity.text(), PresenceRecord::kMaxSessions);
  if (!holding) return change;
  change.time = holding->since;
  change.presented = holding->presented;
  change.replaces = holding->replaces;
  for (const SessionId id : holding->sessions) change.sessions += format_.FormatSessionId(id) + ' ';
  return change;
}

void ChangeQueue::BeginReview() {
  if (changes_.empty()) overflowed_ = false;
  reviewed_through_.emplace();
  review_end_.reset();
}

void ChangeQueue::BeginRestore() { restore_ = Restore(); }

size_t ChangeQueue::RestoreBatch(size_t max_changes) {
  // After an overflow, what the node held before the queued changes cannot be worked out.
  if (overflowed_) restore_.reset();
  std::vector<Change> held;
  while (restore_ && held.size() < max_changes) {
    if (restore_->scanned < changes_.size()) {
      const Change& change = changes_[restore_->scanned++];
      const bool first = restore_->queued.emplace(change.identity.text()).second;
      if (first && change.kind != Presence::Change::kArrived) {
        held.push_back(Describe(Presence::Change::kChanged, change.identity, change.time, {}));
      }
      continue;
    }
    restore_->through = presence_.Next(restore_->through.text());
    if (restore_->through.empty()) {
      restore_.reset();
    } else if (!restore_->queued.contains(restore_->through.text())) {
      held.push_back(Describe(Presence::Change::kChanged, restore_->through, {}, {}));
    }
  }
  changes_.insert(changes_.begin(), held.begin(), held.end());
  return held.size();
}

size_t ChangeQueue::Batch(size_t max_changes) {
  while (reviewed_through_ && !overflowed_ && changes_.size() < max_changes) {
    reviewed_through_ = presence_.Next(reviewed_through_->text());
    if (reviewed_through_->empty()) {
      reviewed_through_.reset();
      review_end_ = changes_.size();
    } else {
      Push(Presence::Change::kChanged, *reviewed_through_, {}, {});
    }
  }
  return std::min(changes_.size(), max_changes);
}

void ChangeQueue::Write(size_t count, const ClockOffset& redis_clock, RedisWords& out) const {
  constexpr std::array kKinds{"arrived", "changed", "left"};
  out.push_back(std::to_string(count));
  for (size_t i = 0; i < count; ++i) {
    const Change& change = changes_[i];
    const auto presented = std::chrono::floor<std::chrono::microseconds>(
        redis_clock.ToWall(change.presented).time_since_epoch());
    out.emplace_back(change.identity.text());
    out.emplace_back(kKinds[static_cast<size_t>(change.kind)]);
    out.push_back(format_.FormatTime(change.time));
    out.push_back(change.details);
    out.push_back(change.sessions);
    out.push_back(std::to_string(presented.count()));
    out.emplace_back(change.replaces ? "1" : "0");
  }
}

void ChangeQueue::Pop(size_t count) {
  changes_.erase(changes_.begin(), changes_.begin() + static_cast<ptrdiff_t>(count));
  if (EndsReview(count)) review_end_.reset();
  if (review_end_) *review_end_ -= count;
}

}  // namespace idlegate
