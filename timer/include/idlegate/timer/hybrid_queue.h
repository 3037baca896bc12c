// Near deadlines in a timing wheel, far ones in the multimap.
#pragma once

#include <idlegate/timer/multimap_queue.h>
#include <idlegate/timer/wheel_queue.h>

#include <chrono>

namespace idlegate {
namespace detail {

// A deadline is near if it is within kNearTicks of the latest time that the timer was given. A far
// one stays in the multimap until it runs, so it never pays for cascading.
class HybridIndex {
 public:
  static constexpr int kNearTicks = 65536;

  explicit HybridIndex(Duration tick = std::chrono::milliseconds(1))
      : near_(tick),
        horizon_(tick > Duration::max() / kNearTicks ? Duration::max() : tick * kNearTicks) {}

  BucketId Find(TimePoint at, Buckets& buckets) {
    return at < far_from_ ? near_.Find(at, buckets) : far_.Find(at, buckets);
  }

  [[nodiscard]] BucketId Front(const Buckets& buckets) const {
    const BucketId near = near_.Front(buckets);
    const BucketId far = far_.Front(buckets);
    if (near == kNoBucket) return far;
    return far == kNoBucket || buckets[near].due < buckets[far].due ? near : far;
  }

  void Erase(BucketId id, const Bucket& bucket) noexcept {
    if (near_.Holds(id, bucket)) {
      near_.Erase(id, bucket);
    } else {
      far_.Erase(id, bucket);
    }
  }

  void Advance(TimePoint time, const Buckets& buckets) noexcept {
    near_.Advance(time, buckets);
    far_from_ = SaturatingAdd(time, horizon_);
  }

 private:
  WheelIndex near_;
  MultimapIndex far_;
  Duration horizon_;
  TimePoint far_from_ = TimePoint::min();
};

}  // namespace detail

using HybridQueue = detail::BucketQueue<detail::HybridIndex>;
using HybridTimer = BasicTimer<HybridQueue>;

}  // namespace idlegate
