#include "server/worker/connection_table.h"

namespace idlegate {

ConnectionTable::~ConnectionTable() {
  ForEach(0, [this](Connection& connection) {
    Remove(connection);
    return true;
  });
}

Connection& ConnectionTable::Add(void (*on_timer)(TimerNode&), Session::State state) {
  if (chunks_with_room_.empty()) {
    chunks_with_room_.insert(static_cast<uint32_t>(chunks_.size()));
    chunks_.emplace_back();
  }
  const uint32_t index = *chunks_with_room_.begin();
  // Left uninitialised, so that its pages cost nothing until they are used.
  if (!chunks_[index]) {
    chunks_[index] = std::make_unique_for_overwrite<Chunk>();
    ++allocated_chunks_;
  }
  Chunk& chunk = *chunks_[index];
  while (chunk.used[chunk.lowest_free]) ++chunk.lowest_free;
  const uint32_t place = chunk.lowest_free;
  chunk.used.set(place);
  if (chunk.used.all()) chunks_with_room_.erase(index);

  auto& connection = *new (chunk.storage[place]) Connection(on_timer, std::move(state));
  connection.position = order_.size() & kPositionMask;
  order_.push_back(index * kChunkSlots + place);
  ++size_;
  return connection;
}

void ConnectionTable::Remove(Connection& connection) {
  const uint32_t slot =
      std::exchange(order_[connection.position], kRemoved | (connection.position + 1U));
  connection.~Connection();
  --size_;
  const uint32_t index = slot / kChunkSlots;
  Chunk& chunk = *chunks_[index];
  const uint32_t was_next = chunks_with_room_.empty() ? index : *chunks_with_room_.begin();
  chunks_with_room_.insert(index);
  chunk.used.reset(slot % kChunkSlots);
  chunk.lowest_free = std::min(chunk.lowest_free, slot % kChunkSlots);
  // The next to be filled is kept, so that one client coming and going allocates nothing.
  for (const uint32_t spare : {index, was_next}) {
    if (spare == *chunks_with_room_.begin() || !chunks_[spare] || chunks_[spare]->used.any())
      continue;
    chunks_[spare].reset();
    --allocated_chunks_;
  }
}

void ConnectionTable::Compact() {
  if (order_.size() <= 2 * size_ + kChunkSlots) return;
  std::erase_if(order_, [](uint32_t entry) { return entry >= kRemoved; });
  for (size_t position = 0; position < order_.size(); ++position) {
    At(order_[position]).position = position & kPositionMask;
  }
}

Connection* ConnectionTable::Find(ConnectionRef ref) const {
  const uint32_t index = ref.slot / kChunkSlots;
  if (index >= chunks_.size() || !chunks_[index] || !chunks_[index]->used[ref.slot % kChunkSlots]) {
    return nullptr;
  }
  Connection& connection = At(ref.slot);
  return static_cast<uint32_t>(connection.session.id()) == ref.generation ? &connection : nullptr;
}

Connection* ConnectionTable::Find(SessionId id) const {
  const size_t position = NextPresent(FirstAbove(id - 1));
  if (position == order_.size()) return nullptr;
  Connection& connection = At(order_[position]);
  return connection.session.id() == id ? &connection : nullptr;
}

void ConnectionTable::Prefetch(ConnectionRef ref) const {
  constexpr size_t kCacheLine = 64;
  const uint32_t index = ref.slot / kChunkSlots;
  if (index >= chunks_.size() || !chunks_[index]) return;
  const Chunk& chunk = *chunks_[index];
  __builtin_prefetch(&chunk.used);
  for (size_t offset = 0; offset < sizeof(Connection); offset += kCacheLine) {
    __builtin_prefetch(&chunk.storage[ref.slot % kChunkSlots][offset]);
  }
}

// Churn leaves runs of removed entries as long as the table, so each walk shortens the next.
size_t ConnectionTable::NextPresent(size_t position) const {
  size_t present = position;
  while (present < order_.size() && order_[present] >= kRemoved)
    present = order_[present] - kRemoved;
  while (position < present) {
    position =
        std::exchange(order_[position], kRemoved | static_cast<uint32_t>(present)) - kRemoved;
  }
  return present;
}

// A binary search that steps over removed entries.
size_t ConnectionTable::FirstAbove(SessionId id) const {
  size_t low = 0;
  size_t high = order_.size();
  while (low < high) {
    const size_t middle = low + (high - low) / 2;
    const size_t present = NextPresent(middle);
    if (present < high && At(order_[present]).session.id() <= id) {
      low = present + 1;
    } else {
      high = middle;
    }
  }
  return low;
}

}  // namespace idlegate
