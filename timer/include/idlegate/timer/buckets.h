// Arrays of nodes that come due together. Arrays, unlike linked lists, can be prefetched.
#pragma once

#include <idlegate/timer/node.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <vector>

namespace idlegate::detail {

using BucketId = std::uint32_t;
inline constexpr BucketId kNoBucket = UINT32_MAX;

// Nodes in the order of their arrival. One that has left is a null entry.
struct Bucket {
  [[nodiscard]] TimerNode** entries() { return capacity == 0 ? &only : array; }

  union {
    TimerNode* only = nullptr;  // While `capacity` is 0: a lone node needs no array.
    TimerNode** array;
  };
  TimePoint due;
  std::uint32_t end = 0;
  std::uint32_t capacity = 0;
  std::uint32_t live = 0;
  std::uint32_t tag = 0;  // For the index that holds the bucket; links the closed ones.
};

// Owns the buckets of one queue, and recycles them and their arrays.
class Buckets {
 public:
  Buckets() = default;
  Buckets(const Buckets&) = delete;
  Buckets& operator=(const Buckets&) = delete;
  ~Buckets();

  // The reference lasts until the next Open().
  Bucket& operator[](BucketId id) { return buckets_[id]; }
  const Bucket& operator[](BucketId id) const { return buckets_[id]; }

  // Returns an empty bucket, whose first Append() cannot fail.
  BucketId Open(TimePoint due, std::uint32_t tag) {
    if (closed_ == kNoBucket) [[unlikely]] {
      AddClosedBucket();
    }
    const BucketId id = closed_;
    Bucket& bucket = buckets_[id];
    closed_ = bucket.tag;
    bucket.due = due;
    bucket.tag = tag;
    return id;
  }

  void Close(BucketId id) noexcept {
    Bucket& bucket = buckets_[id];
    if (bucket.capacity != 0) Recycle(bucket);
    bucket.end = bucket.live = 0;
    bucket.tag = closed_;
    closed_ = id;
  }

  void Append(BucketId id, TimerNode& node) {
    Bucket& bucket = buckets_[id];
    if (bucket.end >= bucket.capacity) [[unlikely]] {
      if (bucket.end != 0) MakeRoom(bucket);
      Store(bucket, bucket.entries(), id, node);
    } else {
      Store(bucket, bucket.array, id, node);
    }
  }

  // Returns true if that leaves the bucket empty, or worth a Shrink().
  bool Remove(NodePlace place) noexcept {
    Bucket& bucket = buckets_[place.list];
    bucket.entries()[place.index] = nullptr;
    return --bucket.live <= bucket.capacity / kSparseRatio;
  }

  // Moves the nodes to a smaller array, so that memory follows the timers that are still armed.
  void Shrink(BucketId id) noexcept;

 private:
  static constexpr std::uint32_t kSparseRatio = 16;

  static void Store(Bucket& bucket, TimerNode** entries, BucketId id, TimerNode& node) {
    const std::uint32_t index = bucket.end++;
    ++bucket.live;
    entries[index] = &node;
    PlaceOf(node) = {id, index};
  }

  void AddClosedBucket();
  void MakeRoom(Bucket& bucket);
  bool Resize(Bucket& bucket, std::uint32_t capacity) noexcept;
  TimerNode** Allocate(std::uint32_t capacity) noexcept;
  void Recycle(Bucket& bucket) noexcept;

  std::vector<Bucket> buckets_;
  BucketId closed_ = kNoBucket;

  // Unused arrays by the logarithm of their capacity, linked through their first entry. Together
  // they hold at most twice what the buckets did at their peak.
  std::array<void*, 32> spares_{};
  std::size_t spare_entries_ = 0;
  std::size_t used_entries_ = 0;
  std::size_t peak_entries_ = 0;
};

}  // namespace idlegate::detail
