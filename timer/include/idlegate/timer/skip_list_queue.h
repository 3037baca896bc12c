// A skip list that holds one bucket per millisecond.
#pragma once

#include <idlegate/timer/basic_timer.h>
#include <idlegate/timer/bucket_queue.h>
#include <idlegate/timer/millisecond_index.h>

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory_resource>
#include <random>

namespace idlegate {
namespace detail {

class BucketSkipList {
 public:
  BucketId FindOrInsert(std::int64_t key, BucketId fresh);
  void Erase(std::int64_t key) noexcept;
  [[nodiscard]] BucketId Front() const { return head_[0] ? head_[0]->bucket : kNoBucket; }

 private:
  static constexpr std::uint32_t kMaxHeight = 16;

  // Followed in memory by `height` links.
  struct Tower {
    static std::size_t Size(std::uint32_t height) { return sizeof(Tower) + height * sizeof(void*); }
    Tower** links() { return reinterpret_cast<Tower**>(this + 1); }

    std::int64_t key;
    BucketId bucket;
    std::uint32_t height;
  };
  // At each level, the link that leads to the first tower whose key is not less than some key.
  using Path = std::array<Tower**, kMaxHeight>;

  Path PathTo(std::int64_t key) noexcept;

  std::pmr::unsynchronized_pool_resource pool_;  // Also frees the towers that are left.
  std::array<Tower*, kMaxHeight> head_{};
  std::minstd_rand heights_;
};

}  // namespace detail

using SkipListQueue = detail::BucketQueue<detail::MillisecondIndex<detail::BucketSkipList>>;
using SkipListTimer = BasicTimer<SkipListQueue>;

}  // namespace idlegate
