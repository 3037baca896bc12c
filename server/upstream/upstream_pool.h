// A listener's backends: their addresses, their health, and which one a session gets.
#pragma once

#include <cstdint>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.h"
#include "server/net/address.h"
#include "server/upstream/freeze_watch.h"

namespace idlegate {

struct UpstreamStatus {
  std::string upstream;  // As configured.
  bool up = false;       // One of its addresses is resolved and not set aside.
  int64_t connections = 0;
  int64_t connect_failures = 0;
};

// Shared by all workers, so that counts and health are exact. It is locked only to dial, to hang up
// and to probe.
class UpstreamPool {
 public:
  // One address of one upstream. It keeps its number while any session uses it.
  using BackendId = uint16_t;
  static constexpr BackendId kNone = UINT16_MAX;

  struct Choice {
    BackendId id = kNone;
    Address address;
    size_t upstream = 0;
  };

  explicit UpstreamPool(std::vector<HostPort> upstreams);

  [[nodiscard]] const std::vector<HostPort>& upstreams() const { return upstreams_; }
  // The outcome of looking one upstream's name up. None keeps the addresses known so far.
  void Resolved(size_t upstream, std::span<const Address> addresses);
  // Some name has had no answer yet, good or bad.
  [[nodiscard]] bool Resolving() const;

  // Counts a connection to a backend that is not in `tried`. Those set aside come last.
  std::optional<Choice> Choose(Balance balance, std::string_view hash_key,
                               std::span<const BackendId> tried, TimePoint now);
  // Counts a connection that another process made.
  BackendId Adopt(const Address& address);
  void Connected(BackendId id);
  // Sets the backend aside, for longer each time. Returns whether that speaks against its upstream.
  bool Failed(BackendId id, TimePoint now);
  void Release(BackendId id);

  // Returns use(the backend's FreezeWatch).
  template <typename Use>
  auto WithFreezeWatch(BackendId id, Use use) {
    const std::lock_guard lock(mutex_);
    return use(backends_[id].freeze_watch);
  }

  [[nodiscard]] Address AddressOf(BackendId id) const;
  // One entry for each upstream, however often it is listed.
  [[nodiscard]] std::vector<UpstreamStatus> Status() const;

 private:
  struct Backend {
    Address address;
    size_t upstream = 0;
    bool listed = false;  // Its name still leads here.
    int64_t connections = 0;
    int failures = 0;  // In a row.
    TimePoint failed_at;
    TimePoint retry_at;
    uint64_t last_chosen = 0;
    bool ever_connected = false;
    FreezeWatch freeze_watch;
  };

  [[nodiscard]] bool IsUnusedFamily(const Backend& backend) const;
  Backend& Add(const Address& address, size_t upstream);

  const std::vector<HostPort> upstreams_;
  mutable std::mutex mutex_;
  std::vector<Backend> backends_;
  std::vector<bool> answered_;
  std::vector<int64_t> connect_failures_;
  uint64_t choices_ = 0;
};

}  // namespace idlegate
