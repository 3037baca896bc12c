// One listener's limits, kept in one place so that they are exact across workers.
#pragma once

#include <atomic>
#include <cstdint>
#include <map>
#include <mutex>
#include <optional>

#include "config/config.h"
#include "server/net/address.h"
#include "server/routing/stats.h"

namespace idlegate {

// Takes `amount` of a shared allowance, unless that would pass `limit`.
bool TryTake(std::atomic<int64_t>& used, int64_t amount, int64_t limit);

class AdmissionLimiter {
 public:
  // Unless it refuses, it counts the connection until Leave().
  std::optional<Refusal> Enter(const LimitsConfig& limits, TimePoint now);
  void EnterAnyway() { ++connections_; }
  void Leave() { --connections_; }

  static bool Allows(const LimitsConfig& limits, const Address& address);
  // If it returns true, it counts the connection until LeaveAddress().
  bool EnterAddress(const Address& address, size_t limit);
  void LeaveAddress(const Address& address);

 private:
  bool WithinRate(double per_second, TimePoint now);

  std::atomic<int64_t> connections_{0};
  std::atomic<TimePoint> rate_paid_until_{};
  std::mutex mutex_;
  // A tree, since clients choose the keys.
  std::map<IpBytes, uint32_t> per_address_;
};

}  // namespace idlegate
