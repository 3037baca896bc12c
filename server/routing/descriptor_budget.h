// Shares the process's descriptors among the clients of all listeners and workers.
#pragma once

#include <atomic>
#include <cstdint>

#include "server/routing/address_shares.h"
#include "server/routing/admission_limiter.h"

namespace idlegate {

// A relayed client takes two at its accept, so that once admitted it can always be served.
class DescriptorBudget {
 public:
  [[nodiscard]] int64_t used() const { return used_; }
  [[nodiscard]] int64_t capacity() const { return capacity_; }
  void set_capacity(int64_t capacity) { capacity_ = capacity; }

  [[nodiscard]] bool TryTake(int64_t count) { return idlegate::TryTake(used_, count, capacity_); }
  // Past the capacity if need be. A negative count gives descriptors back.
  void Add(int64_t count) { used_ += count; }
  // Counts descriptors that are taken already towards their client's address.
  void AddShare(const Address& address, int64_t count) { shares_.Add(address, count); }

  // The last tenth is kept from an address that holds a twentieth already. `uncounted` is how many
  // the newcomer needs beyond those that are taken.
  [[nodiscard]] bool KeepsReserveFrom(const Address& address, int64_t uncounted) const {
    const int64_t all = capacity_;
    return used_ + uncounted > all - all / 10 && shares_.Of(address) > all / 20;
  }

 private:
  std::atomic<int64_t> used_{0};
  std::atomic<int64_t> capacity_{INT64_MAX};
  AddressShares shares_;
};

}  // namespace idlegate
