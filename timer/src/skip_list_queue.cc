#include <idlegate/timer/skip_list_queue.h>

#include <bit>
#include <new>
#include <utility>

namespace idlegate::detail {

BucketId BucketSkipList::FindOrInsert(std::int64_t key, BucketId fresh) {
  const Path path = PathTo(key);
  if (const Tower* next = *path[0]; next != nullptr && next->key == key) return next->bucket;

  // One tower in four reaches the next level. The generator never gives 0, nor more than 31 bits.
  const auto height = static_cast<std::uint32_t>(1 + std::countr_zero(heights_()) / 2);
  auto* tower =
      ::new (pool_.allocate(Tower::Size(height), alignof(Tower))) Tower{key, fresh, height};
  for (std::uint32_t level = 0; level < height; ++level) {
    tower->links()[level] = std::exchange(*path[level], tower);
  }
  return fresh;
}

void BucketSkipList::Erase(std::int64_t key) noexcept {
  const Path path = PathTo(key);
  Tower* tower = *path[0];
  for (std::uint32_t level = 0; level < tower->height; ++level) {
    *path[level] = tower->links()[level];
  }
  pool_.deallocate(tower, Tower::Size(tower->height), alignof(Tower));
}

BucketSkipList::Path BucketSkipList::PathTo(std::int64_t key) noexcept {
  Path path;
  Tower** links = head_.data();
  for (std::uint32_t level = kMaxHeight; level-- > 0;) {
    while (links[level] != nullptr && links[level]->key < key) links = links[level]->links();
    path[level] = &links[level];
  }
  return path;
}

}  // namespace idlegate::detail
