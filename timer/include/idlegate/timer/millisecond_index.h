// One bucket per millisecond in an ordered map, with hints that spare most searches of the map.
#pragma once

#include <idlegate/timer/buckets.h>

#include <algorithm>
#include <array>
#include <chrono>
#include <cstdint>

namespace idlegate::detail {

// A Map from millisecond to bucket has:
//   BucketId FindOrInsert(std::int64_t key, BucketId fresh)
//   void Erase(std::int64_t key)
//   BucketId Front() const
template <class Map>
class MillisecondIndex {
 public:
  BucketId Find(TimePoint at, Buckets& buckets) {
    const std::int64_t key = KeyOf(at);
    if (key != last_.key) [[unlikely]] {
      const Hint& recent = RecentHint(key);
      last_ = recent.key == key ? recent : Search(key, at, buckets);
    }
    // Due with its latest node, not at the end of its millisecond, so a lone timer is exact.
    TimePoint& due = buckets[last_.bucket].due;
    if (at > due) due = at;
    return last_.bucket;
  }

  [[nodiscard]] BucketId Front(const Buckets& /*buckets*/) const { return map_.Front(); }

  void Erase(BucketId id, const Bucket& bucket) noexcept {
    const std::int64_t key = KeyOf(bucket.due);
    if (last_.bucket == id) last_ = {};
    if (RecentHint(key).bucket == id) RecentHint(key) = {};
    map_.Erase(key);
  }

  void Advance(TimePoint /*time*/) noexcept {}

 private:
  struct Hint {
    std::int64_t key = INT64_MIN;  // No time has this key.
    BucketId bucket = kNoBucket;
  };

  static std::int64_t KeyOf(TimePoint time) { return TickOf(time, std::chrono::milliseconds(1)); }

  // Hashed, because round intervals differ by multiples of a power of two.
  Hint& RecentHint(std::int64_t key) {
    return recent_[static_cast<std::uint64_t>(key) * 0x9E3779B97F4A7C15U >> 56];
  }

  [[gnu::noinline]] Hint Search(std::int64_t key, TimePoint at, Buckets& buckets) {
    const BucketId fresh = buckets.Open(at, 0);
    BucketId found = kNoBucket;
    try {
      found = map_.FindOrInsert(key, fresh);
    } catch (...) {
      buckets.Close(fresh);
      throw;
    }
    if (found != fresh) buckets.Close(fresh);
    return RecentHint(key) = {key, found};
  }

  Hint last_;
  Map map_;
  // Timers of one interval fill one bucket at a time. Remembering the recent buckets lets each
  // interval find its own when several intervals alternate.
  std::array<Hint, 256> recent_;
};

}  // namespace idlegate::detail
