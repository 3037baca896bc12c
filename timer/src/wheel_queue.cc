#include <idlegate/timer/wheel_queue.h>

#include <algorithm>
#include <stdexcept>

namespace idlegate::detail {

WheelIndex::WheelIndex(Duration tick) : tick_(tick) {
  if (tick <= Duration::zero()) {
    throw std::invalid_argument("idlegate: a wheel's tick must be positive");
  }
  slots_.fill(kNoBucket);
}

void WheelIndex::Advance(TimePoint time, const Buckets& buckets) noexcept {
  std::uint64_t position = PositionOf(time);
  if (const BucketId front = Front(buckets); front != kNoBucket) {
    // The cursor may neither pass a slot nor enter a wide one that has yet to cascade.
    const Bucket& bucket = buckets[front];
    std::uint64_t limit = PositionOf(bucket.due);
    if (bucket.tag >= kFirstWideSlot) {
      const std::uint32_t shift = (bucket.tag - 1) / kSlotsPerLevel * kDigitBits;
      limit = (limit >> shift << shift) - 1;
    }
    position = std::min(position, limit);
  }
  cursor_ = std::max(cursor_, position);
}

}  // namespace idlegate::detail
