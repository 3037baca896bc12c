// The little that all workers have in common: the allowances that must be exact among them, each
// one's load, and the observer.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "server/routing/descriptor_budget.h"
#include "server/routing/listener.h"
#include "server/worker/connection.h"
#include "server/worker/observer.h"

namespace idlegate {

// A client that has passed the limits, on its way to the worker that will own it.
struct Arrival {
  std::shared_ptr<const Listener> listener;
  int fd = -1;
  Address address;
  AddressCount address_count = AddressCount::kNone;
};

// What all sessions hold, against `max_buffered`. Each worker's MemoryBudget adds its part.
struct MemoryAccount {
  [[nodiscard]] bool congested() const {
    return buffered.load(std::memory_order_relaxed) >= limit.load(std::memory_order_relaxed);
  }

  std::atomic<int64_t> limit{INT64_MAX};
  std::atomic<int64_t> buffered{0};
  std::atomic<int64_t> kept{0};     // The part of `buffered` that is kept for reconnects.
  std::atomic<int64_t> holders{0};  // The connections that count in `buffered`.
  // A ticket lock, by which the workers take turns at the Overdraft.
  std::atomic<uint64_t> next_ticket{0};
  std::atomic<uint64_t> serving_ticket{0};
};

// Written by one worker, apart from `connections`, and read by all.
struct alignas(64) WorkerLoad {
  std::atomic<int64_t> connections{0};
  std::atomic<TimePoint> senders_wait_since{kNever};
  Histogram loop_lag;
};

struct SharedState {
  SharedState(Observer& its_observer, size_t workers) : observer(its_observer), loads(workers) {}

  [[nodiscard]] size_t LeastBusyWorker() const {
    const auto least = std::ranges::min_element(
        loads, {}, [](const WorkerLoad& worker) { return worker.connections.load(); });
    return static_cast<size_t>(least - loads.begin());
  }

  Observer& observer;
  std::vector<WorkerLoad> loads;
  std::function<void(size_t worker, Arrival)> hand_over;
  std::function<void()> memory_freed;
  std::atomic<bool> ready{true};
  std::atomic<Duration> batch_delay{};

  // These change often, so they keep off the cache line of those above.
  alignas(64) std::atomic<SessionId> next_id{1};
  std::atomic<int64_t> waiting_senders{0};
  MemoryAccount memory;
  DescriptorBudget descriptors;
};

}  // namespace idlegate
