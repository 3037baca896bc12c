// A worker's connections, in a slab that grows and shrinks with them, and in order of id.
#pragma once

#include <bitset>
#include <cstdint>
#include <deque>
#include <memory>
#include <set>
#include <vector>

#include "server/worker/connection.h"

namespace idlegate {

// Names a connection that may be gone by the time it is used.
struct ConnectionRef {
  uint32_t slot = 0;
  uint32_t generation = 0;
};

// epoll's token holds a connection's slot, its generation and the side.
constexpr uint64_t TokenFor(ConnectionRef ref, Side side) {
  return uint64_t{ref.slot} << 33 | static_cast<uint64_t>(side) << 32 | ref.generation;
}
constexpr ConnectionRef RefIn(uint64_t token) {
  return {static_cast<uint32_t>(token >> 33), static_cast<uint32_t>(token)};
}
constexpr Side SideIn(uint64_t token) { return static_cast<Side>(token >> 32 & 1); }

class ConnectionTable {
 public:
  // Twice this many entries must fit in Connection::position.
  static constexpr size_t kMaxSize = Socket::kNoDescriptor;

  ConnectionTable() = default;
  ConnectionTable(const ConnectionTable&) = delete;
  ConnectionTable& operator=(const ConnectionTable&) = delete;
  ~ConnectionTable();

  // The id must be above all earlier ones.
  Connection& Add(void (*on_timer)(TimerNode&), Session::State state);
  void Remove(Connection& connection);
  // Forgets removed entries once they outnumber the rest. Not during ForEach().
  void Compact();

  [[nodiscard]] size_t size() const { return size_; }
  // A few stragglers can hold many chunks.
  [[nodiscard]] size_t allocated_bytes() const { return allocated_chunks_ * sizeof(Chunk); }
  [[nodiscard]] ConnectionRef RefOf(const Connection& connection) const {
    return {order_[connection.position], static_cast<uint32_t>(connection.session.id())};
  }
  [[nodiscard]] Connection* Find(ConnectionRef ref) const;
  [[nodiscard]] Connection* Find(SessionId id) const;
  void Prefetch(ConnectionRef ref) const;

  // Visits those above `after` by rising id, while `visit` returns true. It may remove any.
  template <typename Visit>
  void ForEach(SessionId after, Visit visit) {
    for (size_t position = NextPresent(FirstAbove(after)); position < order_.size();
         position = NextPresent(position + 1)) {
      if (!visit(At(order_[position]))) return;
    }
  }

 private:
  static constexpr uint32_t kChunkSlots = 256;
  // Marks a removed entry, whose other bits are a later position with none present in between.
  static constexpr uint32_t kRemoved = 1U << 31;
  static constexpr uint32_t kPositionMask = (1U << 26) - 1;

  struct Chunk {
    std::bitset<kChunkSlots> used;
    uint32_t lowest_free = 0;  // None below it is free.
    alignas(Connection) std::byte storage[kChunkSlots][sizeof(Connection)];
  };

  [[nodiscard]] Connection& At(uint32_t slot) const {
    return *std::launder(
        reinterpret_cast<Connection*>(chunks_[slot / kChunkSlots]->storage[slot % kChunkSlots]));
  }
  [[nodiscard]] size_t FirstAbove(SessionId id) const;
  // The first from `position` on that is not removed, or the end.
  [[nodiscard]] size_t NextPresent(size_t position) const;

  std::vector<std::unique_ptr<Chunk>> chunks_;
  // The lowest is filled first, so that the others can empty.
  std::set<uint32_t> chunks_with_room_;
  mutable std::deque<uint32_t> order_;
  size_t size_ = 0;
  size_t allocated_chunks_ = 0;
};

}  // namespace idlegate
