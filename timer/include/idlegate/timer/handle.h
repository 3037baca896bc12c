// Handles, and the pool of callback-carrying nodes that they name.
#pragma once

#include <idlegate/timer/callback.h>
#include <idlegate/timer/node.h>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace idlegate {
namespace detail {

// One cache line. A null `fire` tells it from a caller's node.
struct alignas(64) CallbackNode : TimerNode {
  CallbackNode() : TimerNode(nullptr) {}

  std::uint32_t generation = 0;
  Callback callback;
};

class CallbackPool;

}  // namespace detail

// Names one timer. A handle that is default-constructed, has fired, was cancelled or comes from
// another Timer is stale, and using it does nothing.
class TimerHandle {
 public:
  friend bool operator==(const TimerHandle&, const TimerHandle&) = default;

 private:
  friend class detail::CallbackPool;

  detail::CallbackNode* node_ = nullptr;
  std::uint32_t pool_ = 0;
  std::uint32_t generation_ = 0;
};

namespace detail {

// Nodes stay allocated while the pool lives, which is what makes a stale handle safe to check.
class CallbackPool {
 public:
  CallbackPool();
  CallbackPool(const CallbackPool&) = delete;
  CallbackPool& operator=(const CallbackPool&) = delete;
  ~CallbackPool();

  CallbackNode& Acquire() {
    if (free_top_ == free_.data() + kPrefetchDistance) [[unlikely]] {
      Grow();
    }
    --free_top_;
    __builtin_prefetch(*(free_top_ - kPrefetchDistance), 1);
    return **free_top_;
  }

  // Makes the node's handles stale.
  static void Revoke(CallbackNode& node) noexcept { ++node.generation; }

  void Release(CallbackNode& node) noexcept {
    // First, because the callback's destructor may use the timer.
    Revoke(node);
    node.callback.Reset();
    if (node.generation < kLastGeneration) [[likely]] {
      *free_top_++ = &node;
    }
  }

  [[nodiscard]] TimerHandle HandleOf(CallbackNode& node) const {
    TimerHandle handle;
    handle.node_ = &node;
    handle.pool_ = id_;
    handle.generation_ = node.generation;
    return handle;
  }

  // Null for a stale handle.
  [[nodiscard]] CallbackNode* Find(TimerHandle handle) const {
    if (handle.pool_ != id_ || handle.node_->generation != handle.generation_) return nullptr;
    return handle.node_;
  }

 private:
  static constexpr std::size_t kPrefetchDistance = 16;
  // A node retires before its generation can wrap and revive an old handle.
  static constexpr std::uint32_t kLastGeneration = UINT32_MAX - 2;

  void Grow();

  std::uint32_t id_;  // Never 0.
  // A stack with room for every node, above kPrefetchDistance null entries.
  std::vector<CallbackNode*> free_;
  CallbackNode** free_top_;
  std::vector<std::vector<CallbackNode>> blocks_;
};

}  // namespace detail
}  // namespace idlegate
