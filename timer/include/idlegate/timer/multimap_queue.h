// The default queue: a std::multimap that holds one bucket per millisecond.
#pragma once

#include <idlegate/timer/bucket_queue.h>
#include <idlegate/timer/millisecond_index.h>

#include <cstdint>
#include <map>
#include <memory_resource>

namespace idlegate {
namespace detail {

class BucketMultimap {
 public:
  BucketId FindOrInsert(std::int64_t key, BucketId fresh);
  void Erase(std::int64_t key) noexcept;
  [[nodiscard]] BucketId Front() const { return map_.empty() ? kNoBucket : map_.begin()->second; }

 private:
  // Recycles the tree's nodes, and spares them malloc's header.
  std::pmr::unsynchronized_pool_resource pool_{std::pmr::pool_options{1024, 64}};
  std::pmr::multimap<std::int64_t, BucketId> map_{&pool_};
};

using MultimapIndex = MillisecondIndex<BucketMultimap>;

}  // namespace detail

using MultimapQueue = detail::BucketQueue<detail::MultimapIndex>;

}  // namespace idlegate
