#include "server/net/slab.h"

#include <utility>

namespace idlegate {
namespace {

constexpr size_t kChunkBytes = size_t{64} << 10;

}  // namespace

void* Slab::Allocate() {
  const std::lock_guard lock(mutex_);
  if (with_room_.empty()) {
    // Left uninitialised, so that its pages cost nothing until they are used.
    auto storage = std::make_unique_for_overwrite<std::byte[]>(kChunkBytes);
    std::byte* start = *with_room_.insert(storage.get()).first;
    chunks_[start].storage = std::move(storage);
  }
  Chunk& chunk = chunks_.at(*with_room_.begin());
  void* object = chunk.freed != nullptr
                     ? std::exchange(chunk.freed, *static_cast<void**>(chunk.freed))
                     : chunk.storage.get() + chunk.used * object_size_;
  if (++chunk.used == kChunkBytes / object_size_) with_room_.erase(with_room_.begin());
  return object;
}

void Slab::Free(void* object) {
  const std::lock_guard lock(mutex_);
  const auto entry = std::prev(chunks_.upper_bound(static_cast<std::byte*>(object)));
  auto& [start, chunk] = *entry;
  *static_cast<void**>(object) = std::exchange(chunk.freed, object);
  with_room_.insert(start);
  // One chunk with room is kept, so that one client coming and going allocates nothing.
  if (--chunk.used != 0 || with_room_.size() == 1) return;
  with_room_.erase(start);
  chunks_.erase(entry);
}

}  // namespace idlegate
