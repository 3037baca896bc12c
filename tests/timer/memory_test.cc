// Counts what the timer allocates, by replacing this program's operator new.
#include <doctest/doctest.h>
#include <idlegate/timer.h>
#include <malloc.h>

#include <algorithm>
#include <cstdlib>
#include <new>
#include <vector>

namespace {

std::size_t allocations = 0;
std::size_t bytes_held = 0;

[[gnu::noinline]] void* CountedAllocate(std::size_t size, std::size_t alignment = 16) {
  void* memory = nullptr;
  if (::posix_memalign(&memory, std::max(alignment, sizeof(void*)), size) != 0) std::abort();
  ++allocations;
  bytes_held += ::malloc_usable_size(memory);
  return memory;
}

[[gnu::noinline]] void CountedFree(void* memory) {
  if (memory != nullptr) bytes_held -= ::malloc_usable_size(memory);
  std::free(memory);
}

}  // namespace

void* operator new(std::size_t size) { return CountedAllocate(size); }
void* operator new(std::size_t size, const std::nothrow_t& /*tag*/) noexcept {
  return CountedAllocate(size);
}
void* operator new(std::size_t size, std::align_val_t alignment) {
  return CountedAllocate(size, static_cast<std::size_t>(alignment));
}
void operator delete(void* memory) noexcept { CountedFree(memory); }
void operator delete(void* memory, std::size_t /*size*/) noexcept { CountedFree(memory); }
void operator delete(void* memory, std::align_val_t /*alignment*/) noexcept { CountedFree(memory); }
void operator delete(void* memory, std::size_t /*size*/, std::align_val_t /*alignment*/) noexcept {
  CountedFree(memory);
}

namespace idlegate {
namespace {

using namespace std::chrono_literals;

struct IdleNode : TimerNode {
  IdleNode() : TimerNode([](TimerNode&) {}) {}
};

TEST_CASE("a warm timer allocates nothing") {
  Timer timer;
  std::vector<IdleNode> nodes(2000);
  TimePoint now;
  const auto cycle = [&] {
    for (std::size_t i = 0; i < nodes.size(); ++i) {
      timer.Refresh(nodes[i], now + 1s + 1ms * (i % 100));
      timer.Refresh(nodes[i], now + 2s + 1ms * i);
      timer.AddTimeout(now + 1s, [&now] { static_cast<void>(now); });
    }
    now += 1min;
    return timer.HandleTimeout(now);
  };
  cycle();
  cycle();
  const std::size_t before = allocations;
  const std::size_t ran = cycle();
  const std::size_t made = allocations - before;
  CHECK(ran == 4000);
  CHECK(made == 0);
}

TEST_CASE("cancelled timers do not pile up beside live ones") {
  const std::size_t before = bytes_held;
  Timer timer;
  std::vector<TimerHandle> handles(500);
  for (int millisecond = 0; millisecond < 200; ++millisecond) {
    const TimePoint when(1h + 1ms * millisecond);
    timer.AddTimeout(when, [] {});
    for (TimerHandle& handle : handles) handle = timer.AddTimeout(when, [] {});
    for (const TimerHandle handle : handles) timer.DelTimeout(handle);
  }
  // A pointer for each cancelled timer would be 800,000 bytes.
  CHECK(bytes_held - before < 200'000);
}

TEST_CASE("a node with a millisecond to itself costs little") {
  std::vector<IdleNode> nodes(8000);
  const std::size_t before = bytes_held;
  Timer timer;
  for (std::size_t i = 0; i < nodes.size(); ++i) timer.Refresh(nodes[i], TimePoint(1ms * i));
  CHECK((bytes_held - before) / nodes.size() <= 100);
}

}  // namespace
}  // namespace idlegate
