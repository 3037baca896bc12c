// The little that all workers have in common: allowances, gauges and the observer.
#pragma once

#include <algorithm>
#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <vector>

#include "server/routing/address_shares.h"
#include "server/routing/listener.h"
#include "server/worker/observer.h"

namespace idlegate {

// A client that has passed the limits, on its way to the worker that will own it.
struct Arrival {
  std::shared_ptr<const Listener> listener;
  int fd = -1;
  Address address;
  bool address_admitted = false;
};

struct Commons {
  struct alignas(64) Gauges {
    std::atomic<int64_t> connections{0};
    std::atomic<TimePoint> senders_wait_since{kNever};
    Histogram loop_lag;
  };

  Commons(Observer& its_observer, size_t workers) : observer(its_observer), gauges(workers) {}

  [[nodiscard]] bool congested() const {
    return buffered.load(std::memory_order_relaxed) >= max_buffered.load(std::memory_order_relaxed);
  }

  // The last tenth of the descriptors is kept from an address that holds a twentieth already.
  // `uncounted` is how many the newcomer needs that `descriptors` does not include yet.
  [[nodiscard]] bool KeepsReserveFrom(const Address& address, int64_t uncounted) const {
    const int64_t capacity = descriptor_capacity;
    return descriptors + uncounted > capacity - capacity / 10 &&
           address_shares.Of(address) > capacity / 20;
  }

  [[nodiscard]] size_t LeastBusyWorker() const {
    const auto least = std::ranges::min_element(
        gauges, {}, [](const Gauges& worker) { return worker.connections.load(); });
    return static_cast<size_t>(least - gauges.begin());
  }

  Observer& observer;
  std::vector<Gauges> gauges;
  std::function<void(size_t worker, Arrival)> hand_over;
  std::function<void()> memory_freed;

  std::atomic<bool> ready{true};
  std::atomic<Duration> batch_delay{};
  std::atomic<int64_t> max_buffered{INT64_MAX};
  std::atomic<int64_t> descriptor_capacity{INT64_MAX};

  alignas(64) std::atomic<SessionId> next_id{1};
  // An upstream's is set aside at accept, so that an admitted client can always be served.
  std::atomic<int64_t> descriptors{0};
  std::atomic<int64_t> buffered{0};
  std::atomic<int64_t> holders{0};  // The connections that count in `buffered`.
  std::atomic<int64_t> waiting_senders{0};
  // The workers' queue for the Overdraft.
  std::atomic<uint64_t> next_ticket{0};
  std::atomic<uint64_t> serving_ticket{0};
  AddressShares address_shares;  // Of the connections whose address is admitted.
};

}  // namespace idlegate
