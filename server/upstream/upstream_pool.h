// A listener's backends: their addresses, their health, and which one a session gets.
#pragma once

#include <cstdint>
#include <functional>
#include <map>
#include <mutex>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.h"
#include "server/upstream/freeze_watch.h"
#include "server/upstream/health.h"
#include "server/upstream/redial_pace.h"
#include "server/upstream/upstream_status.h"

namespace idlegate {

// Shared by all workers, so that counts and health are exact, and kept across reloads. It is locked
// only to dial, to hang up and to probe.
class UpstreamPool {
 public:
  // One address of one upstream. It keeps its number while any session uses it.
  using BackendId = uint16_t;
  static constexpr BackendId kNone = 0x7fff;

  // A session's place on a backend.
  struct Lease {
    explicit operator bool() const { return id != kNone; }

    BackendId id : 15 = kNone;
    bool unanswered : 1 = false;
  };

  struct Target {
    BackendId id = kNone;
    Address address;
    HostPort upstream;  // As configured.
  };

  // What a takeover carries.
  struct State {
    struct Backend {
      HostPort upstream;
      Address address;
      Health::State health;
    };

    std::vector<Backend> backends;
    std::map<std::string, TimePoint, std::less<>> draining;
  };

  // A backend that is no longer listed stays until its last session has left.
  void Configure(const ListenerConfig& config, TimePoint now);
  // `hook` runs on any thread, with the pool locked, when a probe has become due sooner.
  void OnProbeWanted(std::function<void()> hook);
  [[nodiscard]] State Save() const;
  void Restore(State state);

  // The hosts that are names.
  [[nodiscard]] std::vector<std::string> Names() const;
  // The outcome of looking a name up. No address keeps those known so far.
  void Resolved(std::string_view host, std::span<const Address> addresses, TimePoint now);
  // Some name has had no answer yet, good or bad.
  [[nodiscard]] bool Resolving() const;

  // Leases a backend that is in service and not in `tried`. Those set aside come last.
  std::optional<Target> Choose(Balance balance, std::string_view hash_key,
                               std::span<const BackendId> tried, TimePoint now, Lease& lease);
  // For a connection that another process made.
  Lease Adopt(const Address& address, TimePoint now);
  // Returns whether the backend was down until now.
  bool Served(Lease& lease, TimePoint now);
  // Sets the backend aside. Returns whether that speaks against its upstream.
  bool Failed(Lease lease, TimePoint now, Health::Fault fault, std::string_view cause);
  void Ended(Lease lease, TimePoint now);
  void Release(Lease& lease);

  // Returns use(the backend's FreezeWatch).
  template <typename Use>
  auto WithFreezeWatch(Lease lease, Use use) {
    const std::lock_guard lock(mutex_);
    return use(backends_[lease.id].freeze_watch);
  }

  [[nodiscard]] Address AddressOf(Lease lease) const;
  [[nodiscard]] Backends::Standing StandingOf(Lease lease) const;
  [[nodiscard]] bool AnyUp() const;
  bool AnyProven(TimePoint now);
  Backends::Motive MotiveOf(const Address& address, TimePoint ended);
  // As RedialPace::Take(), or kNever while no backend is worth trying.
  [[nodiscard]] TimePoint TakeRedialTurn(TimePoint now, bool urgent);
  [[nodiscard]] Duration redial_spacing() const;

  // `address` is an upstream as configured, or one of its addresses. Returns whether it is here.
  bool SetDraining(const std::string& address, bool draining, TimePoint now);
  [[nodiscard]] bool IsAt(Lease lease, std::string_view address) const;

  // Takes the backends whose probe is due, and returns when to call again.
  TimePoint BeginProbes(TimePoint now, std::vector<std::pair<Target, Health::State>>& due);
  // As Health::ProbeEnded(). Returns whether the backend went down or came up.
  bool ProbeEnded(const Target& target, TimePoint now, std::string_view failure);

  // One entry for each address of each upstream, or for the upstream while it has none.
  [[nodiscard]] std::vector<UpstreamStatus> Status() const;

 private:
  struct Upstream {
    HostPort where;
    int64_t weight = 1;  // How often it is listed.
    bool looked_up = false;
    TimePoint listed_at;
    int64_t connect_failures = 0;
  };

  struct Backend {
    HostPort upstream;
    Address address;
    bool listed = false;  // The configuration and its name still lead here.
    TimePoint unlisted_at;
    TimePoint draining_since = kNever;
    size_t place = 0;  // Of its upstream in the list.
    int64_t connections = 0;
    uint64_t last_chosen = 0;
    Health health;
    FreezeWatch freeze_watch;

    // Otherwise its place in the list is free for another.
    [[nodiscard]] bool in_use() const { return listed || connections != 0; }
    [[nodiscard]] bool in_service() const { return listed && draining_since == kNever; }
    [[nodiscard]] bool IsAt(std::string_view text) const;
  };

  [[nodiscard]] bool Lists(const HostPort& upstream) const;
  [[nodiscard]] bool IsUnusedFamily(const Backend& backend) const;
  Backend& Find(const HostPort& upstream, const Address& address, TimePoint now);
  void List(size_t place, std::span<const Address> addresses, TimePoint now);
  void ApplyDraining();
  void NoteProbe(const Backend& backend);

  mutable std::mutex mutex_;
  std::vector<Upstream> upstreams_;
  std::vector<Backend> backends_;
  std::map<std::string, TimePoint, std::less<>> draining_;  // Each address, and since when.
  uint64_t choices_ = 0;
  RedialPace pace_;
  Duration check_interval_ = kOff;
  TimePoint next_probe_ = kNever;
  std::function<void()> probe_wanted_;
};

}  // namespace idlegate
