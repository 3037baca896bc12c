// The part of a timer that lives inside the caller's own object.
#pragma once

#include <idlegate/timer/deadline.h>

#include <cstdint>

namespace idlegate {

// Where a queue keeps a node. A queue may give `list` any value below kParked.
struct NodePlace {
  static constexpr std::uint32_t kUnarmed = UINT32_MAX;
  static constexpr std::uint32_t kParked = kUnarmed - 1;

  std::uint32_t list = kUnarmed;
  std::uint32_t index = 0;
};

// Inherit from it, and static_cast back in `fire`. An armed node belongs to one timer. It must be
// cancelled before it is destroyed, unless that timer is not used again. A node is unarmed when
// `fire` runs, and may be re-armed or destroyed there.
class TimerNode {
 public:
  explicit TimerNode(void (*fire)(TimerNode&)) : fire_(fire) {}
  TimerNode(const TimerNode&) = delete;
  TimerNode& operator=(const TimerNode&) = delete;

  [[nodiscard]] bool armed() const { return place_.list != NodePlace::kUnarmed; }

  // The time that the node was last armed for.
  [[nodiscard]] TimePoint deadline() const { return deadline_; }

  // For queues only.
  friend NodePlace& PlaceOf(TimerNode& node) { return node.place_; }

 private:
  template <class Queue>
  friend class BasicTimer;

  void (*fire_)(TimerNode&);
  TimePoint deadline_;
  NodePlace place_;
};

// What a queue gives back: a node, or null, and the time for which the queue was holding it.
struct DueNode {
  TimerNode* node = nullptr;
  TimePoint held_until;
};

}  // namespace idlegate
