#include <idlegate/timer/multimap_queue.h>

namespace idlegate::detail {

BucketId BucketMultimap::FindOrInsert(std::int64_t key, BucketId fresh) {
  // Deadlines mostly rise, so the end is the usual place and needs no search.
  const bool last = map_.empty() || key > map_.rbegin()->first;
  const auto place = last ? map_.end() : map_.lower_bound(key);
  if (place != map_.end() && place->first == key) return place->second;
  map_.emplace_hint(place, key, fresh);
  return fresh;
}

void BucketMultimap::Erase(std::int64_t key) noexcept {
  map_.erase(map_.begin()->first == key ? map_.begin() : map_.find(key));
}

}  // namespace idlegate::detail
