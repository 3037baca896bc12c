#include "server/routing/address_shares.h"

#include <algorithm>
#include <cstring>
#include <random>

namespace idlegate {

AddressShares::AddressShares() {
  std::random_device source;
  for (Row& row : rows_) row.multiplier = std::uniform_int_distribution<uint64_t>()(source) | 1;
}

size_t AddressShares::Row::IndexOf(const Address& address) const {
  uint64_t key = 0;
  std::memcpy(&key, address.ip.data() + (address.is_v4() ? sizeof key : 0), sizeof key);
  // With the bytes that differ most at the low end, where a product spreads them.
  return __builtin_bswap64(key) * multiplier >> (64 - kIndexBits);
}

void AddressShares::Add(const Address& address, int64_t descriptors) {
  for (Row& row : rows_) {
    row.counts[row.IndexOf(address)].fetch_add(static_cast<int32_t>(descriptors),
                                               std::memory_order_relaxed);
  }
}

int64_t AddressShares::Of(const Address& address) const {
  int32_t least = INT32_MAX;
  for (const Row& row : rows_) least = std::min(least, row.counts[row.IndexOf(address)].load());
  return least;
}

}  // namespace idlegate
