// A queue of buckets. What differs between such queues is only the index that orders them.
#pragma once

#include <idlegate/timer/buckets.h>

#include <algorithm>
#include <cstdint>
#include <utility>

namespace idlegate::detail {

// An Index has:
//   BucketId Find(TimePoint at, Buckets&)     The bucket for `at`, opened if need be.
//   BucketId Front(const Buckets&) const      The one that is due first, or kNoBucket.
//   void Erase(BucketId, const Bucket&)       Forgets one.
//   void Advance(TimePoint, const Buckets&)   Learns of a time that has come.
template <class Index>
class BucketQueue {
 public:
  template <class... Options>
  explicit BucketQueue(Options... options) : index_(options...) {}

  void Insert(TimerNode& node, TimePoint at) { buckets_.Append(index_.Find(at, buckets_), node); }

  void Erase(NodePlace place) noexcept {
    if (buckets_.Remove(place)) [[unlikely]] {
      Tidy(place.list);
    }
  }

  [[nodiscard]] TimePoint NextDue() const {
    const BucketId front = draining_ != kNoBucket ? draining_ : index_.Front(buckets_);
    return front == kNoBucket ? TimePoint::max() : buckets_[front].due;
  }

  DueNode PopDue(TimePoint now) noexcept {
    if (draining_ == kNoBucket && !StartDraining(now)) return {};
    Bucket& bucket = buckets_[draining_];
    const TimePoint due = bucket.due;
    if (due > now) [[unlikely]] {
      return {};
    }
    TimerNode** entries = bucket.entries();
    TimerNode* node = nullptr;
    std::uint32_t next = next_;
    do {
      if (next + kPrefetchDistance < bucket.end) Prefetch(entries[next + kPrefetchDistance]);
      node = entries[next++];
    } while (node == nullptr);
    next_ = next;
    if (--bucket.live == 0) FinishDraining();
    return {node, due};
  }

 private:
  static constexpr std::uint32_t kPrefetchDistance = 24;

  static void Prefetch(const TimerNode* node) { __builtin_prefetch(node, 1); }

  // The bucket leaves the index, so that nothing joins it while it drains.
  bool StartDraining(TimePoint now) noexcept {
    const BucketId front = index_.Front(buckets_);
    if (front == kNoBucket || buckets_[front].due > now) {
      index_.Advance(now, buckets_);
      return false;
    }
    Bucket& bucket = buckets_[front];
    index_.Erase(front, bucket);
    index_.Advance(bucket.due, buckets_);
    std::for_each_n(bucket.entries(), std::min(bucket.end, kPrefetchDistance), Prefetch);
    draining_ = front;
    next_ = 0;
    return true;
  }

  void FinishDraining() noexcept { buckets_.Close(std::exchange(draining_, kNoBucket)); }

  [[gnu::noinline]] void Tidy(BucketId id) noexcept {
    const bool empty = buckets_[id].live == 0;
    if (id == draining_) {
      if (empty) FinishDraining();
    } else if (empty) {
      index_.Erase(id, buckets_[id]);
      buckets_.Close(id);
    } else {
      buckets_.Shrink(id);
    }
  }

  Buckets buckets_;
  BucketId draining_ = kNoBucket;
  std::uint32_t next_ = 0;  // The entry of `draining_` to look at next.
  Index index_;
};

}  // namespace idlegate::detail
