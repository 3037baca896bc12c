// Tells which addresses hold a large share of the descriptors.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>

#include "server/net/address.h"

namespace idlegate {

// Estimates how many descriptors each address holds, in constant memory: a count-min sketch. An
// estimate is never too low. An IPv6 host has a whole /64, which counts as one address.
class AddressShares {
 public:
  AddressShares();

  void Add(const Address& address, int64_t descriptors);
  [[nodiscard]] int64_t Of(const Address& address) const;

 private:
  static constexpr int kIndexBits = 11;

  struct Row {
    [[nodiscard]] size_t IndexOf(const Address& address) const;

    uint64_t multiplier = 0;  // Random, since clients choose the keys.
    std::array<std::atomic<int32_t>, size_t{1} << kIndexBits> counts{};
  };

  std::array<Row, 2> rows_;
};

}  // namespace idlegate
