#include "server/routing/admission_limiter.h"

#include <algorithm>

namespace idlegate {

bool TryTake(std::atomic<int64_t>& used, int64_t amount, int64_t limit) {
  int64_t before = used.load();
  while (before <= limit - amount) {
    if (used.compare_exchange_weak(before, before + amount)) return true;
  }
  return false;
}

std::optional<Refusal> AdmissionLimiter::Enter(const LimitsConfig& limits, TimePoint now) {
  const auto limit = static_cast<int64_t>(limits.connections.value_or(INT64_MAX));
  if (!TryTake(connections_, 1, limit)) return Refusal::kConnections;
  if (!limits.accept_rate || WithinRate(*limits.accept_rate, now)) return std::nullopt;
  Leave();
  return Refusal::kAcceptRate;
}

// Each connection costs its share of a second, and up to one second may be owed.
bool AdmissionLimiter::WithinRate(double per_second, TimePoint now) {
  const auto cost =
      std::chrono::duration_cast<Duration>(std::chrono::duration<double>(1 / per_second));
  const Duration burst = std::max<Duration>(cost, std::chrono::seconds(1));
  TimePoint paid = rate_paid_until_.load();
  while (std::max(paid, now) + cost <= now + burst) {
    if (rate_paid_until_.compare_exchange_weak(paid, std::max(paid, now) + cost)) return true;
  }
  return false;
}

bool AdmissionLimiter::Allows(const LimitsConfig& limits, const Address& address) {
  return !address.In(limits.deny) && (limits.allow.empty() || address.In(limits.allow));
}

bool AdmissionLimiter::EnterAddress(const Address& address, size_t limit) {
  const std::lock_guard lock(mutex_);
  uint32_t& count = per_address_[address.ip];
  if (count >= limit) return false;
  ++count;
  return true;
}

void AdmissionLimiter::LeaveAddress(const Address& address) {
  const std::lock_guard lock(mutex_);
  const auto entry = per_address_.find(address.ip);
  if (--entry->second == 0) per_address_.erase(entry);
}

}  // namespace idlegate
