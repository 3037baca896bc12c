#include "server/upstream/upstream_pool.h"

#include <algorithm>
#include <tuple>

#include "config/load.h"

namespace idlegate {
namespace {

Duration BackOff(int failures) {
  constexpr Duration kFirst = std::chrono::milliseconds(250);
  constexpr Duration kLongest = std::chrono::seconds(10);
  return std::min(kFirst * (1 << std::min(failures - 1, 8)), kLongest);
}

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

UpstreamPool::UpstreamPool(std::vector<HostPort> upstreams)
    : upstreams_(std::move(upstreams)),
      answered_(upstreams_.size()),
      connect_failures_(upstreams_.size()) {
  for (size_t i = 0; i < upstreams_.size(); ++i) {
    if (const auto address = Address::Parse(upstreams_[i].host, upstreams_[i].port)) {
      Resolved(i, {&*address, 1});
    }
  }
}

UpstreamPool::Backend& UpstreamPool::Add(const Address& address, size_t upstream) {
  const auto unused = std::ranges::find_if(backends_, [](const Backend& backend) {
    return !backend.listed && backend.connections == 0;
  });
  Backend& backend = unused != backends_.end() ? *unused : backends_.emplace_back();
  return backend = {.address = address, .upstream = upstream};
}

void UpstreamPool::Resolved(size_t upstream, std::span<const Address> addresses) {
  const std::lock_guard lock(mutex_);
  answered_[upstream] = true;
  if (addresses.empty()) return;
  for (Backend& backend : backends_) {
    if (backend.upstream != upstream) continue;
    backend.listed = std::ranges::find(addresses, backend.address) != addresses.end();
  }
  for (const Address& address : addresses) {
    const bool known = std::ranges::any_of(backends_, [&](const Backend& backend) {
      return backend.upstream == upstream && backend.address == address;
    });
    if (!known && backends_.size() < kNone) Add(address, upstream).listed = true;
  }
}

bool UpstreamPool::Resolving() const {
  const std::lock_guard lock(mutex_);
  return std::find(answered_.begin(), answered_.end(), false) != answered_.end();
}

std::optional<UpstreamPool::Choice> UpstreamPool::Choose(Balance balance, std::string_view hash_key,
                                                         std::span<const BackendId> tried,
                                                         TimePoint now) {
  const auto order = [&](const Backend& backend) -> std::tuple<bool, uint64_t, uint64_t> {
    const bool set_aside = backend.failures != 0 && now < backend.retry_at;
    if (balance == Balance::kFirst) return {set_aside, backend.upstream, 0};
    if (balance == Balance::kHash) return {set_aside, Rank(hash_key, backend.address), 0};
    return {set_aside, backend.connections, backend.last_chosen};
  };
  const std::lock_guard lock(mutex_);
  Backend* best = nullptr;
  for (Backend& backend : backends_) {
    const auto id = static_cast<BackendId>(&backend - backends_.data());
    if (!backend.listed || std::ranges::find(tried, id) != tried.end()) continue;
    if (best == nullptr || order(backend) < order(*best)) best = &backend;
  }
  if (best == nullptr) return std::nullopt;
  // One session finds out whether it is back; the others need not wait for it too.
  if (best->failures != 0 && now >= best->retry_at) best->retry_at = now + BackOff(best->failures);
  ++best->connections;
  best->last_chosen = ++choices_;
  return Choice{static_cast<BackendId>(best - backends_.data()), best->address, best->upstream};
}

UpstreamPool::BackendId UpstreamPool::Adopt(const Address& address) {
  const std::lock_guard lock(mutex_);
  const auto known = std::ranges::find(backends_, address, &Backend::address);
  Backend& backend = known != backends_.end() ? *known : Add(address, 0);
  ++backend.connections;
  return static_cast<BackendId>(&backend - backends_.data());
}

void UpstreamPool::Connected(BackendId id) {
  const std::lock_guard lock(mutex_);
  backends_[id].failures = 0;
  backends_[id].ever_connected = true;
}

// A name such as localhost has an address of each family, and most servers listen on only one.
bool UpstreamPool::IsUnusedFamily(const Backend& backend) const {
  const bool v4 = backend.address.is_v4();
  return !backend.ever_connected && std::ranges::any_of(backends_, [&](const Backend& other) {
    return other.listed && other.upstream == backend.upstream && other.address.is_v4() != v4 &&
           (!v4 || (other.ever_connected && other.failures == 0));
  });
}

bool UpstreamPool::Failed(BackendId id, TimePoint now) {
  const std::lock_guard lock(mutex_);
  Backend& backend = backends_[id];
  const bool counts = !IsUnusedFamily(backend);
  if (counts) ++connect_failures_[backend.upstream];
  // Sessions that fail together count as one failure.
  if (backend.failures == 0 || now >= backend.failed_at + BackOff(backend.failures)) {
    ++backend.failures;
    backend.failed_at = now;
    backend.retry_at = now + BackOff(backend.failures);
  }
  return counts;
}

void UpstreamPool::Release(BackendId id) {
  const std::lock_guard lock(mutex_);
  --backends_[id].connections;
}

Address UpstreamPool::AddressOf(BackendId id) const {
  const std::lock_guard lock(mutex_);
  return backends_[id].address;
}

std::vector<UpstreamStatus> UpstreamPool::Status() const {
  const std::lock_guard lock(mutex_);
  std::vector<UpstreamStatus> all;
  std::vector<size_t> places;
  for (size_t i = 0; i < upstreams_.size(); ++i) {
    const std::string name = FormatHostPort(upstreams_[i]);
    places.push_back(std::ranges::find(all, name, &UpstreamStatus::upstream) - all.begin());
    if (places[i] == all.size()) all.push_back({.upstream = name});
    all[places[i]].connect_failures += connect_failures_[i];
  }
  for (const Backend& backend : backends_) {
    UpstreamStatus& status = all[places[backend.upstream]];
    status.up = status.up || (backend.listed && backend.failures == 0);
    status.connections += backend.connections;
  }
  return all;
}

}  // namespace idlegate
