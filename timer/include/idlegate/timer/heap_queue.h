// A 4-ary min-heap of single timers: exact to the nanosecond, and a cancel really removes.
#pragma once

#include <idlegate/timer/basic_timer.h>

#include <cstddef>
#include <cstdint>
#include <vector>

namespace idlegate {

class HeapQueue {
 public:
  void Insert(TimerNode& node, TimePoint at);
  void Erase(NodePlace place) noexcept;

  [[nodiscard]] TimePoint NextDue() const {
    return entries_.empty() ? TimePoint::max() : entries_.front().at;
  }

  DueNode PopDue(TimePoint now) noexcept;

 private:
  // The key is kept here, so that comparing never touches a node.
  struct Entry {
    [[nodiscard]] bool Before(const Entry& other) const {
      return at != other.at ? at < other.at : arrival < other.arrival;
    }

    TimePoint at;
    std::uint64_t arrival;
    TimerNode* node;
  };

  std::size_t SiftUp(std::size_t hole, const Entry& entry) noexcept;
  std::size_t SiftDown(std::size_t hole, const Entry& entry) noexcept;
  void Put(std::size_t index, const Entry& entry) noexcept;

  std::vector<Entry> entries_;
  std::uint64_t arrivals_ = 0;
};

using HeapTimer = BasicTimer<HeapQueue>;

}  // namespace idlegate
