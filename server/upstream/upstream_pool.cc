#include "server/upstream/upstream_pool.h"

#include <algorithm>
#include <tuple>
#include <utility>

#include "config/load.h"

namespace idlegate {
namespace {

// Rendezvous hashing: every gateway ranks the backends alike for a key, and losing one backend
// moves only its own clients. FNV-1a, with a final mix.
uint64_t Rank(std::string_view key, const Address& address) {
  uint64_t hash = 0xcbf2'9ce4'8422'2325;
  const auto add = [&](uint64_t value) { hash = (hash ^ value) * 0x100'0000'01b3; };
  for (const char byte : key) add(static_cast<uint8_t>(byte));
  for (const uint8_t byte : address.ip) add(byte);
  add(address.port);
  for (int round = 0; round < 2; ++round) hash = (hash ^ hash >> 32) * 0x9e37'79b9'7f4a'7c15;
  return hash;
}

}  // namespace

// The list.

bool UpstreamPool::Backend::IsAt(std::string_view text) const {
  return text == address.ToString() || text == FormatHostPort(upstream);
}

bool UpstreamPool::Lists(const HostPort& upstream) const {
  return std::ranges::count(upstreams_, upstream, &Upstream::where) != 0;
}

void UpstreamPool::Configure(const ListenerConfig& config, TimePoint now) {
  const std::lock_guard lock(mutex_);
  if (config.reconnect) pace_.set_rate(config.reconnect->rate);
  check_interval_ = config.health ? config.health->interval : kOff;
  const std::vector<Upstream> before = std::exchange(upstreams_, {});
  for (const HostPort& where : config.upstreams) {
    if (Lists(where)) continue;
    const auto known = std::ranges::find(before, where, &Upstream::where);
    upstreams_.push_back(known != before.end() ? *known
                                               : Upstream{.where = where, .listed_at = now});
    upstreams_.back().weight = std::ranges::count(config.upstreams, where);
  }
  for (Backend& backend : backends_) {
    backend.place =
        std::ranges::find(upstreams_, backend.upstream, &Upstream::where) - upstreams_.begin();
    if (backend.place == upstreams_.size() && std::exchange(backend.listed, false))
      backend.unlisted_at = now;
  }
  for (size_t place = 0; place < upstreams_.size(); ++place) {
    const auto& [host, port] = upstreams_[place].where;
    if (const auto address = Address::Parse(host, port)) List(place, {&*address, 1}, now);
  }
  // An upstream that is removed and later added again starts afresh.
  std::erase_if(draining_, [&](const auto& entry) {
    return std::ranges::any_of(before, [&](const Upstream& upstream) {
      return !Lists(upstream.where) && FormatHostPort(upstream.where) == entry.first;
    });
  });
  ApplyDraining();
}

UpstreamPool::Backend& UpstreamPool::Find(const HostPort& upstream, const Address& address,
                                          TimePoint now) {
  auto found = std::ranges::find_if(backends_, [&](const Backend& backend) {
    return backend.upstream == upstream && backend.address == address && backend.in_use();
  });
  if (found != backends_.end()) return *found;
  found = std::ranges::find_if(backends_, [](const Backend& backend) { return !backend.in_use(); });
  Backend& backend = found != backends_.end() ? *found : backends_.emplace_back();
  return backend = {.upstream = upstream,
                    .address = address,
                    .unlisted_at = now,
                    .health = Health({.since = now})};
}

void UpstreamPool::List(size_t place, std::span<const Address> addresses, TimePoint now) {
  Upstream& upstream = upstreams_[place];
  upstream.looked_up = true;
  if (addresses.empty()) return;
  for (Backend& backend : backends_) {
    const bool gone = backend.listed && backend.upstream == upstream.where &&
                      std::ranges::count(addresses, backend.address.ip, &Address::ip) == 0;
    if (!gone) continue;
    backend.listed = false;
    backend.unlisted_at = now;
  }
  for (Address address : addresses) {
    if (backends_.size() >= kNone) break;
    address.port = upstream.where.port;
    Backend& backend = Find(upstream.where, address, now);
    backend.listed = true;
    backend.place = place;
    NoteProbe(backend);
  }
}

std::vector<std::string> UpstreamPool::Names() const {
  const std::lock_guard lock(mutex_);
  std::vector<std::string> names;
  for (const Upstream& upstream : upstreams_) {
    if (!Address::Parse(upstream.where.host)) names.push_back(upstream.where.host);
  }
  return names;
}

void UpstreamPool::Resolved(std::string_view host, std::span<const Address> addresses,
                            TimePoint now) {
  const std::lock_guard lock(mutex_);
  for (size_t place = 0; place < upstreams_.size(); ++place) {
    if (upstreams_[place].where.host == host) List(place, addresses, now);
  }
  ApplyDraining();
}

bool UpstreamPool::Resolving() const {
  const std::lock_guard lock(mutex_);
  return !std::ranges::all_of(upstreams_, &Upstream::looked_up);
}

UpstreamPool::State UpstreamPool::Save() const {
  const std::lock_guard lock(mutex_);
  State state{.draining = draining_};
  for (const Backend& backend : backends_) {
    if (backend.in_use()) {
      state.backends.push_back({backend.upstream, backend.address, backend.health.state()});
    }
  }
  return state;
}

void UpstreamPool::Restore(State state) {
  const std::lock_guard lock(mutex_);
  for (auto& [upstream, address, health] : state.backends) {
    const auto listed = std::ranges::find(upstreams_, upstream, &Upstream::where);
    if (listed == upstreams_.end()) state.draining.erase(FormatHostPort(upstream));
    if (listed == upstreams_.end() || backends_.size() >= kNone) continue;
    Backend& backend = Find(upstream, address, health.since);
    backend.health = Health(std::move(health));
    backend.place = listed - upstreams_.begin();
    backend.listed = backend.listed || !listed->looked_up;
    NoteProbe(backend);
  }
  draining_ = std::move(state.draining);
  ApplyDraining();
}

// Draining.

bool UpstreamPool::SetDraining(const std::string& address, bool draining, TimePoint now) {
  const std::lock_guard lock(mutex_);
  bool known = draining_.contains(address) || std::ranges::any_of(upstreams_, [&](const auto& it) {
                 return FormatHostPort(it.where) == address;
               });
  for (const Backend& backend : backends_) {
    if (!backend.in_use() || !backend.IsAt(address)) continue;
    known = true;
    // It may have been drained under its other spelling.
    if (!draining) std::erase_if(draining_, [&](const auto& it) { return backend.IsAt(it.first); });
  }
  if (known && draining) draining_.emplace(address, now);
  if (!draining) draining_.erase(address);
  ApplyDraining();
  return known;
}

void UpstreamPool::ApplyDraining() {
  for (Backend& backend : backends_) {
    backend.draining_since = kNever;
    for (const auto& [address, since] : draining_) {
      if (backend.IsAt(address)) backend.draining_since = since;
    }
  }
}

bool UpstreamPool::IsAt(Lease lease, std::string_view address) const {
  const std::lock_guard lock(mutex_);
  return backends_[lease.id].IsAt(address);
}

// A name's answers may rotate, so an address that it no longer gives keeps its sessions.
Backends::Standing UpstreamPool::StandingOf(Lease lease) const {
  using enum Backends::Standing;
  const std::lock_guard lock(mutex_);
  const Backend& backend = backends_[lease.id];
  if (backend.draining_since != kNever) return kDraining;
  if (Lists(backend.upstream)) return kInService;
  // It may be listed under another name, or one that is still to be looked up.
  const bool renamed = std::ranges::any_of(backends_, [&](const Backend& other) {
    return other.listed && other.address == backend.address;
  });
  return renamed ? kInService : kRemoved;
}

// Sessions.

std::optional<UpstreamPool::Target> UpstreamPool::Choose(Balance balance, std::string_view hash_key,
                                                         std::span<const BackendId> tried,
                                                         TimePoint now, Lease& lease) {
  const auto order = [&](const Backend& backend) -> std::tuple<bool, bool, uint64_t, uint64_t> {
    const bool set_aside = !backend.health.WorthTrying(now);
    if (balance == Balance::kFirst) return {set_aside, false, backend.place, 0};
    if (balance == Balance::kHash) return {set_aside, false, Rank(hash_key, backend.address), 0};
    // One that hangs has the fewest sessions, and would otherwise attract every new client.
    return {set_aside, backend.health.Hesitates(now),
            backend.connections / upstreams_[backend.place].weight, backend.last_chosen};
  };
  const std::lock_guard lock(mutex_);
  Backend* best = nullptr;
  for (Backend& backend : backends_) {
    const auto id = static_cast<BackendId>(&backend - backends_.data());
    if (!backend.in_service() || std::ranges::find(tried, id) != tried.end()) continue;
    if (best == nullptr || order(backend) < order(*best)) best = &backend;
  }
  if (best == nullptr) return std::nullopt;
  best->health.Tried(now);
  ++best->connections;
  best->last_chosen = ++choices_;
  lease = {static_cast<BackendId>((best - backends_.data()) & kNone), true};
  return Target{lease.id, best->address, best->upstream};
}

UpstreamPool::Lease UpstreamPool::Adopt(const Address& address, TimePoint now) {
  const std::lock_guard lock(mutex_);
  const auto known = std::ranges::find_if(backends_, [&](const Backend& backend) {
    return backend.address == address && backend.in_use();
  });
  Backend& backend =
      known != backends_.end() ? *known : Find({address.IpText(), address.port}, address, now);
  ++backend.connections;
  return {static_cast<BackendId>((&backend - backends_.data()) & kNone)};
}

bool UpstreamPool::Served(Lease& lease, TimePoint now) {
  const std::lock_guard lock(mutex_);
  Health& health = backends_[lease.id].health;
  if (lease.unanswered) health.StopWaiting();
  lease.unanswered = false;
  return health.Served(now);
}

// A name such as localhost has an address of each family, and most servers listen on only one.
bool UpstreamPool::IsUnusedFamily(const Backend& backend) const {
  const bool v4 = backend.address.is_v4();
  return !backend.health.state().ever_served &&
         std::ranges::any_of(backends_, [&](const Backend& other) {
           return other.listed && other.upstream == backend.upstream &&
                  other.address.is_v4() != v4 &&
                  (!v4 || (other.health.state().ever_served && other.health.up()));
         });
}

bool UpstreamPool::Failed(Lease lease, TimePoint now, Health::Fault fault, std::string_view cause) {
  const std::lock_guard lock(mutex_);
  Backend& backend = backends_[lease.id];
  const bool counts = fault == Health::Fault::kBadAnswer || !IsUnusedFamily(backend);
  if (counts && backend.listed) ++upstreams_[backend.place].connect_failures;
  backend.health.Failed(now, fault, cause);
  NoteProbe(backend);
  return counts;
}

void UpstreamPool::Ended(Lease lease, TimePoint now) {
  const std::lock_guard lock(mutex_);
  Backend& backend = backends_[lease.id];
  backend.health.Ended(now, backend.connections);
  NoteProbe(backend);
}

void UpstreamPool::Release(Lease& lease) {
  const std::lock_guard lock(mutex_);
  Backend& backend = backends_[lease.id];
  if (lease.unanswered) backend.health.StopWaiting();
  --backend.connections;
  lease = {};
}

Address UpstreamPool::AddressOf(Lease lease) const {
  const std::lock_guard lock(mutex_);
  return backends_[lease.id].address;
}

bool UpstreamPool::AnyUp() const {
  const std::lock_guard lock(mutex_);
  return std::ranges::any_of(backends_, [&](const Backend& backend) {
    return backend.in_service() && backend.health.up() && !IsUnusedFamily(backend);
  });
}

bool UpstreamPool::AnyProven(TimePoint now) {
  const std::lock_guard lock(mutex_);
  for (Backend& backend : backends_) {
    if (!backend.in_service()) continue;
    if (backend.health.Proven(now)) return true;
    NoteProbe(backend);
  }
  return false;
}

Backends::Motive UpstreamPool::MotiveOf(const Address& address, TimePoint ended) {
  const std::lock_guard lock(mutex_);
  for (Backend& backend : backends_) {
    if (!backend.in_service() || backend.address != address) continue;
    const Backends::Motive motive = backend.health.MotiveAt(ended);
    NoteProbe(backend);
    return motive;
  }
  return Backends::Motive::kWentDown;
}

TimePoint UpstreamPool::TakeRedialTurn(TimePoint now, bool urgent) {
  const std::lock_guard lock(mutex_);
  const bool any = std::ranges::any_of(backends_, [&](const Backend& backend) {
    return backend.in_service() && backend.health.WorthRedialling(now);
  });
  return any ? pace_.Take(now, urgent) : kNever;
}

Duration UpstreamPool::redial_spacing() const {
  const std::lock_guard lock(mutex_);
  return pace_.spacing();
}

// Probes.

void UpstreamPool::OnProbeWanted(std::function<void()> hook) {
  const std::lock_guard lock(mutex_);
  probe_wanted_ = std::move(hook);
}

void UpstreamPool::NoteProbe(const Backend& backend) {
  const TimePoint due = backend.health.NextProbe(check_interval_);
  if (!backend.listed || due >= next_probe_) return;
  next_probe_ = due;
  if (probe_wanted_) probe_wanted_();
}

TimePoint UpstreamPool::BeginProbes(TimePoint now,
                                    std::vector<std::pair<Target, Health::State>>& due) {
  const std::lock_guard lock(mutex_);
  next_probe_ = kNever;
  for (Backend& backend : backends_) {
    const bool unused = !backend.health.up() && IsUnusedFamily(backend) && check_interval_ == kOff;
    if (!backend.listed || unused) continue;
    if (const TimePoint at = backend.health.NextProbe(check_interval_); at > now) {
      next_probe_ = std::min(next_probe_, at);
      continue;
    }
    backend.health.ProbeBegan();
    const auto id = static_cast<BackendId>(&backend - backends_.data());
    due.emplace_back(Target{id, backend.address, backend.upstream}, backend.health.state());
  }
  return next_probe_;
}

bool UpstreamPool::ProbeEnded(const Target& target, TimePoint now, std::string_view failure) {
  const std::lock_guard lock(mutex_);
  Backend& backend = backends_[target.id];
  if (backend.address != target.address) return false;
  const bool was_up = backend.health.up();
  backend.health.ProbeEnded(now, check_interval_ != kOff, failure);
  NoteProbe(backend);
  return was_up != backend.health.up() && !IsUnusedFamily(backend);
}

std::vector<UpstreamStatus> UpstreamPool::Status() const {
  using enum UpstreamState;
  const std::lock_guard lock(mutex_);
  std::vector<UpstreamStatus> all;
  const auto add = [&](const Backend& backend, int64_t connect_failures) {
    const Health::State& health = backend.health.state();
    const auto [state, since] = !backend.listed ? std::pair(kRemoved, backend.unlisted_at)
                                : !backend.in_service()
                                    ? std::pair(kDraining, backend.draining_since)
                                    : std::pair(health.down ? kDown : kUp, health.since);
    all.push_back({FormatHostPort(backend.upstream), backend.address.ToString(), state, since,
                   health.cause, backend.connections, connect_failures});
  };
  for (const Upstream& upstream : upstreams_) {
    const size_t before = all.size();
    for (const Backend& backend : backends_) {
      const bool shown = backend.connections != 0 || (backend.listed && !IsUnusedFamily(backend));
      if (backend.upstream == upstream.where && shown) add(backend, upstream.connect_failures);
    }
    if (all.size() != before) continue;
    const std::string name = FormatHostPort(upstream.where);
    all.push_back({name, name, draining_.contains(name) ? kDraining : kDown, upstream.listed_at,
                   "its name has no address", 0, upstream.connect_failures});
  }
  for (const Backend& backend : backends_) {
    if (backend.connections != 0 && !Lists(backend.upstream)) add(backend, 0);
  }
  return all;
}

}  // namespace idlegate
