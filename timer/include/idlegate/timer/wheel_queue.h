// A hierarchical timing wheel with a chosen tick. It covers the clock's whole range.
#pragma once

#include <idlegate/timer/basic_timer.h>
#include <idlegate/timer/bucket_queue.h>

#include <array>
#include <bit>
#include <chrono>
#include <cstdint>

namespace idlegate {
namespace detail {

// A deadline's level is the highest digit in which its tick differs from the cursor, and that
// digit picks its slot, so slots in the order of their numbers are in the order of time.
//
// A slot of one tick is due with its latest node. A wider one is due with its earliest, and the
// front end then inserts the others again, which is all that cascading takes. So the wheel never
// has to be woken just to turn.
class WheelIndex {
 public:
  // Throws std::invalid_argument unless the tick is positive.
  explicit WheelIndex(Duration tick = std::chrono::milliseconds(1));

  BucketId Find(TimePoint at, Buckets& buckets) {
    const std::uint32_t slot = SlotOf(PositionOf(at));
    const BucketId id = slots_[slot];
    if (id == kNoBucket) [[unlikely]] {
      return Open(slot, at, buckets);
    }
    TimePoint& due = buckets[id].due;
    if (slot < kFirstWideSlot ? at > due : at < due) due = at;
    return id;
  }

  [[nodiscard]] BucketId Front(const Buckets& /*buckets*/) const {
    if (occupied_words_ == 0) return kNoBucket;
    const int word = std::countr_zero(occupied_words_);
    return slots_[word * 64 + std::countr_zero(occupied_[word])];
  }

  void Erase(BucketId /*id*/, const Bucket& bucket) noexcept {
    const std::uint32_t slot = bucket.tag;
    slots_[slot] = kNoBucket;
    occupied_[slot / 64] &= ~(std::uint64_t{1} << slot % 64);
    if (occupied_[slot / 64] == 0) occupied_words_ &= ~(std::uint64_t{1} << slot / 64);
  }

  void Advance(TimePoint time, const Buckets& buckets) noexcept;

  [[nodiscard]] bool Holds(BucketId id, const Bucket& bucket) const {
    return slots_[bucket.tag] == id;
  }

 private:
  static constexpr std::uint32_t kDigitBits = 8;
  static constexpr std::uint32_t kSlotsPerLevel = 1U << kDigitBits;
  static constexpr std::uint32_t kOverdueSlot = 0;  // For deadlines behind the cursor.
  static constexpr std::uint32_t kFirstWideSlot = 1 + kSlotsPerLevel;
  static constexpr std::uint32_t kSlots = 1 + 64 / kDigitBits * kSlotsPerLevel;

  // The tick's number, shifted so that the clock's whole range is unsigned.
  [[nodiscard]] std::uint64_t PositionOf(TimePoint time) const {
    return static_cast<std::uint64_t>(TickOf(time, tick_)) + (std::uint64_t{1} << 63);
  }

  [[nodiscard]] std::uint32_t SlotOf(std::uint64_t position) const {
    if (position < cursor_) [[unlikely]] {
      return kOverdueSlot;
    }
    const std::uint32_t level = (63 - std::countl_zero((position ^ cursor_) | 1)) / kDigitBits;
    return 1 + level * kSlotsPerLevel + (position >> level * kDigitBits) % kSlotsPerLevel;
  }

  BucketId Open(std::uint32_t slot, TimePoint at, Buckets& buckets) {
    slots_[slot] = buckets.Open(at, slot);
    occupied_[slot / 64] |= std::uint64_t{1} << slot % 64;
    occupied_words_ |= std::uint64_t{1} << slot / 64;
    return slots_[slot];
  }

  Duration tick_;
  std::uint64_t cursor_ = 0;
  std::uint64_t occupied_words_ = 0;
  std::array<std::uint64_t, kSlots / 64 + 1> occupied_{};
  std::array<BucketId, kSlots> slots_;
};

}  // namespace detail

using WheelQueue = detail::BucketQueue<detail::WheelIndex>;
using WheelTimer = BasicTimer<WheelQueue>;

}  // namespace idlegate
