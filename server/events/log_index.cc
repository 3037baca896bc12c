#include "server/events/log_index.h"

#include <algorithm>

namespace idlegate {
namespace {

// A sink that keeps up reads these without a call to the store.
constexpr uint64_t kTailInMemory = uint64_t{2} << 20;

}  // namespace

void LogIndex::Append(const OriginPtr& origin, uint64_t first_seq, const Record& record) {
  Segment* last = open_ ? &segments_.rbegin()->second : nullptr;
  if (last == nullptr || last->origin != origin ||
      last->size() + record.size() > Segment::kMaxSize) {
    auto bytes = std::make_shared<std::string>();
    bytes->reserve(Segment::kMaxSize);
    Adopt({.begin = end_, .end = end_, .origin = origin, .first_seq = first_seq}, std::move(bytes));
    last = &segments_.rbegin()->second;
    open_ = true;
  }
  record.AppendTo(*last->held);
  last->end = end_ += record.size();
  last->last_seq = record.seq;
  bytes_ += record.size();
  unstored_bytes_ += record.size();
  if (record.type == EventType::kMessage && last->messages++ == 0)
    with_messages_.insert(last->begin);
}

void LogIndex::Adopt(const SegmentInfo& info, std::shared_ptr<std::string> bytes) {
  Segment& segment = segments_.insert_or_assign(segments_.end(), info.begin, Segment{info})->second;
  segment.stored = bytes ? info.begin : info.end;
  segment.has_rows = !bytes;
  end_ = info.end;
  open_ = false;
  if (info.dropped) {
    holes_.insert(info.begin);
    return;
  }
  bytes_ += info.size();
  if (info.messages != 0) with_messages_.insert(info.begin);
  if (!bytes) return;
  unstored_bytes_ += info.size();
  in_memory_.insert(info.begin);
  segment.lent = segment.held = std::move(bytes);
}

void LogIndex::Trim(const Needs& needs) {
  const Range pinned = MessageSpan(needs.messages_from);
  // However many messages wait, the sinks that keep up need room for the newest events.
  const uint64_t max_bytes = std::max(needs.max_bytes, BytesIn(pinned) + needs.max_bytes / 8);
  for (auto at = segments_.begin(); at != segments_.end() && !IsOpen(at->second);) {
    const Segment& segment = at->second;
    const bool taken = segment.end <= needs.taken;
    if (segment.dropped && taken && segment.origin != needs.origin &&
        std::next(at) != segments_.end()) {
      if (segment.has_rows) edits.erased.emplace_back(segment.begin, segment.end);
      holes_.erase(segment.begin);
      at = segments_.erase(at);
    } else if (segment.dropped) {
      ++at;
    } else if (segment.begin >= pinned.first && segment.begin < pinned.second) {
      at = segments_.lower_bound(pinned.second);
    } else if (bytes_ > max_bytes || (taken && (segment.origin != needs.origin ||
                                                segment.last_seq < needs.history_from))) {
      at = Drop(at);
    } else {
      break;
    }
  }
  // While the store takes nothing, what waits for it needs a bound too.
  for (uint64_t from = 0; unstored_bytes_ > needs.max_unstored;) {
    const auto next = in_memory_.lower_bound(from);
    if (next == in_memory_.end()) break;
    const auto at = segments_.find(*next);
    const Segment& segment = at->second;
    from = segment.end;
    const bool needed = segment.messages != 0 && segment.end > needs.messages_from;
    if (IsOpen(segment)) break;
    if (!needed && segment.stored < segment.end) Drop(at);
  }
}

LogIndex::Iterator LogIndex::Drop(Iterator at) {
  Segment& segment = at->second;
  bytes_ -= segment.size();
  if (cached_history_.erase(segment.begin) == 0) unstored_bytes_ -= segment.end - segment.stored;
  with_messages_.erase(segment.begin);
  in_memory_.erase(segment.begin);
  holes_.insert(segment.begin);
  if (segment.has_rows) edits.erased.emplace_back(segment.begin, segment.end);
  edits.changed.insert(segment.begin);
  segment.dropped = true;
  segment.messages = 0;
  segment.stored = segment.end;
  segment.held.reset();
  segment.lent.reset();

  const uint64_t begin = segment.begin;
  if (std::next(at) != segments_.end()) Join(at, std::next(at));
  if (at != segments_.begin()) Join(std::prev(at), at);
  return segments_.upper_bound(begin);
}

// Adjacent holes are merged, so that a reader gets one gap for all that it missed.
void LogIndex::Join(Iterator earlier, Iterator later) {
  Segment& first = earlier->second;
  const Segment& second = later->second;
  if (!first.dropped || !second.dropped || first.origin != second.origin) return;
  first.stored = first.end = second.end;
  first.last_seq = second.last_seq;
  if (second.has_rows) edits.erased.emplace_back(second.begin, second.begin + 1);
  edits.changed.insert(first.begin);
  edits.changed.erase(second.begin);
  holes_.erase(second.begin);
  segments_.erase(later);
}

void LogIndex::MarkStored(uint64_t begin, uint64_t through) {
  const auto at = segments_.find(begin);
  if (at == segments_.end() || at->second.stored >= through) return;
  const uint64_t before = std::exchange(at->second.stored, through);
  if (!cached_history_.contains(begin)) unstored_bytes_ -= through - before;
}

void LogIndex::Evict(uint64_t taken) {
  for (auto next = in_memory_.begin(); next != in_memory_.end(); next = in_memory_.erase(next)) {
    Segment& segment = segments_.at(*next);
    if (IsOpen(segment)) return;
    if (segment.stored < segment.end) {
      const bool has_room = cached_history_.size() < kMaxCachedHistory / Segment::kMaxSize;
      if (segment.end > taken || !has_room) return;
      cached_history_.insert(segment.begin);
      unstored_bytes_ -= segment.end - segment.stored;
    } else {
      if (segment.end > taken && segment.end + kTailInMemory > end_) return;
      segment.held.reset();
    }
  }
}

void LogIndex::UncacheHistory() {
  for (const uint64_t begin : cached_history_) {
    const Segment& segment = segments_.at(begin);
    unstored_bytes_ += segment.end - segment.stored;
  }
  in_memory_.merge(cached_history_);
}

Segment* LogIndex::Find(uint64_t position) {
  auto at = segments_.upper_bound(position);
  if (at != segments_.begin() && std::prev(at)->second.end > position) --at;
  return at != segments_.end() ? &at->second : nullptr;
}

uint64_t LogIndex::BytesIn(Range range) const {
  uint64_t bytes = range.second - range.first;
  for (const uint64_t begin : holes_) {
    const uint64_t from = std::max(begin, range.first);
    const uint64_t to = std::min(segments_.at(begin).end, range.second);
    if (from < to) bytes -= to - from;
  }
  return bytes;
}

LogIndex::Range LogIndex::MessageSpan(uint64_t position) const {
  auto first = with_messages_.upper_bound(position);
  if (first != with_messages_.begin() && segments_.at(*std::prev(first)).end > position) --first;
  if (first == with_messages_.end()) return {end_, end_};
  return {*first, segments_.at(*with_messages_.rbegin()).end};
}

}  // namespace idlegate
