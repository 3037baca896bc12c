#include <idlegate/timer/heap_queue.h>

#include <algorithm>

namespace idlegate {
namespace {

constexpr std::size_t kArity = 4;

}  // namespace

void HeapQueue::Insert(TimerNode& node, TimePoint at) {
  const Entry entry{at, arrivals_++, &node};
  entries_.emplace_back();
  Put(SiftUp(entries_.size() - 1, entry), entry);
}

void HeapQueue::Erase(NodePlace place) noexcept {
  const Entry last = entries_.back();
  entries_.pop_back();
  if (place.index == entries_.size()) return;
  const std::size_t hole = SiftUp(place.index, last);
  Put(hole == place.index ? SiftDown(hole, last) : hole, last);
}

DueNode HeapQueue::PopDue(TimePoint now) noexcept {
  if (NextDue() > now) return {};
  const DueNode due{entries_.front().node, entries_.front().at};
  Erase({0, 0});
  return due;
}

std::size_t HeapQueue::SiftUp(std::size_t hole, const Entry& entry) noexcept {
  while (hole > 0) {
    const std::size_t parent = (hole - 1) / kArity;
    if (!entry.Before(entries_[parent])) break;
    Put(hole, entries_[parent]);
    hole = parent;
  }
  return hole;
}

std::size_t HeapQueue::SiftDown(std::size_t hole, const Entry& entry) noexcept {
  for (std::size_t first = hole * kArity + 1; first < entries_.size(); first = hole * kArity + 1) {
    const std::size_t end = std::min(first + kArity, entries_.size());
    std::size_t least = first;
    for (std::size_t child = first + 1; child < end; ++child) {
      if (entries_[child].Before(entries_[least])) least = child;
    }
    if (!entries_[least].Before(entry)) break;
    Put(hole, entries_[least]);
    hole = least;
  }
  return hole;
}

void HeapQueue::Put(std::size_t index, const Entry& entry) noexcept {
  entries_[index] = entry;
  PlaceOf(*entry.node) = {0, static_cast<std::uint32_t>(index)};
}

}  // namespace idlegate
