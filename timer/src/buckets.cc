#include <idlegate/timer/buckets.h>

#include <algorithm>
#include <bit>
#include <new>
#include <utility>

namespace idlegate::detail {
namespace {

constexpr std::uint32_t kSmallestArray = 4;

void*& NextSpare(void* spare) { return *static_cast<void**>(spare); }

// Closes the gaps, keeping the order.
void Compact(Bucket& bucket) {
  TimerNode** entries = bucket.entries();
  std::uint32_t kept = 0;
  for (std::uint32_t i = 0; i < bucket.end; ++i) {
    // Without a branch, which random cancels would make unpredictable.
    entries[kept] = entries[i];
    kept += entries[i] != nullptr ? 1 : 0;
  }
  for (std::uint32_t i = 0; i < kept; ++i) PlaceOf(*entries[i]).index = i;
  bucket.end = kept;
}

}  // namespace

Buckets::~Buckets() {
  for (Bucket& bucket : buckets_) {
    if (bucket.capacity != 0) Recycle(bucket);
  }
  for (void* spare : spares_) {
    while (spare != nullptr) ::operator delete(std::exchange(spare, NextSpare(spare)));
  }
}

void Buckets::AddClosedBucket() {
  buckets_.emplace_back().tag = kNoBucket;
  closed_ = static_cast<BucketId>(buckets_.size() - 1);
}

void Buckets::MakeRoom(Bucket& bucket) {
  if (bucket.live <= bucket.capacity / 2) {
    Compact(bucket);
  } else if (bucket.capacity > UINT32_MAX / 2 ||
             !Resize(bucket, std::max(kSmallestArray, bucket.capacity * 2))) {
    throw std::bad_alloc();
  }
}

void Buckets::Shrink(BucketId id) noexcept {
  Bucket& bucket = buckets_[id];
  Compact(bucket);
  // With no memory to be had, the larger array still serves.
  Resize(bucket, std::max(kSmallestArray, std::bit_ceil(bucket.live)));
}

bool Buckets::Resize(Bucket& bucket, std::uint32_t capacity) noexcept {
  TimerNode** array = Allocate(capacity);
  if (array == nullptr) return false;
  std::copy_n(bucket.entries(), bucket.end, array);
  if (bucket.capacity != 0) Recycle(bucket);
  bucket.array = array;
  bucket.capacity = capacity;
  return true;
}

TimerNode** Buckets::Allocate(std::uint32_t capacity) noexcept {
  void*& spare = spares_[std::countr_zero(capacity)];
  void* memory = spare;
  if (memory != nullptr) {
    spare = NextSpare(memory);
    spare_entries_ -= capacity;
  } else {
    memory = ::operator new(capacity * sizeof(void*), std::nothrow);
    if (memory == nullptr) return nullptr;
  }
  used_entries_ += capacity;
  peak_entries_ = std::max(peak_entries_, used_entries_);
  return static_cast<TimerNode**>(memory);
}

void Buckets::Recycle(Bucket& bucket) noexcept {
  const std::uint32_t capacity = std::exchange(bucket.capacity, 0);
  void* memory = static_cast<void*>(bucket.array);
  used_entries_ -= capacity;
  if (spare_entries_ + capacity > 2 * peak_entries_) {
    ::operator delete(memory);
    return;
  }
  void*& spare = spares_[std::countr_zero(capacity)];
  NextSpare(memory) = spare;
  spare = memory;
  spare_entries_ += capacity;
}

}  // namespace idlegate::detail
