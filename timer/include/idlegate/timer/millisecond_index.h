// One bucket per millisecond in an ordered map, with hints that spare most searches of the map.
#pragma once

#include <idlegate/timer/buckets.h>

#include <bit>
#include <chrono>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace idlegate::detail {

// A Map from millisecond to bucket has:
//   BucketId FindOrInsert(std::int64_t key, BucketId fresh)
//   void Erase(std::int64_t key)
//   BucketId Front() const
template <class Map>
class MillisecondIndex {
 public:
  BucketId Find(TimePoint at, Buckets& buckets) {
    // A loop that reads the clock once a turn gives all of an interval's timers one deadline.
    if (at == last_at_ && last_ != kNoBucket) [[likely]] {
      return last_;
    }
    const std::int64_t key = KeyOf(at);
    BucketId id = Hint(key);
    if (id == kNoBucket || KeyOf(buckets[id].due) != key) id = Search(key, at, buckets);
    // Due with its latest node, not at the end of its millisecond, so a lone timer is exact.
    if (at > buckets[id].due) buckets[id].due = at;
    last_at_ = at;
    return last_ = id;
  }

  [[nodiscard]] BucketId Front(const Buckets& /*buckets*/) const { return map_.Front(); }

  void Erase(BucketId id, const Bucket& bucket) noexcept {
    const std::int64_t key = KeyOf(bucket.due);
    if (last_ == id) last_ = kNoBucket;
    if (Hint(key) == id) Hint(key) = kNoBucket;
    map_.Erase(key);
    --size_;
  }

  void Advance(TimePoint /*time*/, const Buckets& /*buckets*/) noexcept {}

 private:
  static std::int64_t KeyOf(TimePoint time) { return TickOf(time, std::chrono::milliseconds(1)); }

  // Hashed, because round intervals differ by multiples of a power of two.
  BucketId& Hint(std::int64_t key) {
    const std::uint64_t hash = static_cast<std::uint64_t>(key) * 0x9E3779B97F4A7C15U;
    return hints_[hash >> (64 - std::countr_zero(hints_.size()))];
  }

  [[gnu::noinline]] BucketId Search(std::int64_t key, TimePoint at, Buckets& buckets) {
    if (size_ > hints_.size() / 2) hints_ = std::vector(hints_.size() * 2, kNoBucket);
    const BucketId fresh = buckets.Open(at, 0);
    BucketId found = kNoBucket;
    try {
      found = map_.FindOrInsert(key, fresh);
    } catch (...) {
      buckets.Close(fresh);
      throw;
    }
    if (found == fresh) {
      ++size_;
    } else {
      buckets.Close(fresh);
    }
    return Hint(key) = found;
  }

  TimePoint last_at_;
  BucketId last_ = kNoBucket;
  // A cache of the map. Timers of one interval fill one bucket at a time, and find it here when
  // several intervals alternate; so do refreshed nodes when they move.
  std::vector<BucketId> hints_ = std::vector(64, kNoBucket);
  std::size_t size_ = 0;
  Map map_;
};

}  // namespace idlegate::detail
