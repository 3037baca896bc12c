#include "server/upstream/prober.h"

#include <spdlog/spdlog.h>

#include <algorithm>

namespace idlegate {

Prober::~Prober() {
  for (const auto& [weak, followed] : pools_) {
    if (const auto pool = weak.lock()) pool->OnProbeWanted(nullptr);
  }
}

void Prober::Follow(const std::shared_ptr<UpstreamPool>& pool,
                    std::shared_ptr<const ListenerConfig> config,
                    std::shared_ptr<const TlsContext> tls) {
  pools_[pool] = {std::move(config), std::move(tls)};
  pool->OnProbeWanted([this, alive = std::weak_ptr(alive_)] {
    control_.Post([this, alive] {
      if (!alive.expired()) next_.SetAt(control_.Now());
    });
  });
  next_.SetAt(control_.Now());
}

void Prober::Run() {
  std::erase_if(pools_, [](const auto& entry) { return entry.first.expired(); });
  TimePoint next = kNever;
  for (const auto& [weak, followed] : pools_) {
    const auto pool = weak.lock();
    if (!pool) continue;
    std::vector<std::pair<UpstreamPool::Target, Health::State>> due;
    next = std::min(next, pool->BeginProbes(control_.Now(), due));
    for (const auto& [target, health] : due) Begin(pool, followed, target, health);
  }
  if (next != kNever) next_.SetAt(next);
}

void Prober::Begin(const std::shared_ptr<UpstreamPool>& pool, const Followed& followed,
                   const UpstreamPool::Target& target, const Health::State& health) {
  const ListenerConfig& config = *followed.config;
  // A backend that returns must be found soon, also if it dropped packets while it was away.
  constexpr Duration kLongestWait = std::chrono::seconds(3);
  Probe::Plan plan{.target = target,
                   .proxy_header = config.proxy_protocol.send,
                   .tls = followed.tls,
                   .path = config.health ? config.health->path : "",
                   .timeout = config.timeouts.connect};
  if (health.down) plan.timeout = std::min(plan.timeout, kLongestWait);
  // A connection alone says nothing of a backend that fails its requests.
  const bool suspect = health.down && health.fault == Health::Fault::kBadAnswer;
  if (!config.health && config.protocol->opens_with_http && (suspect || !health.ever_served)) {
    plan.path = "/";
    plan.first_bad_status = 500;
  }
  const auto place = probes_.emplace(probes_.end());
  place->emplace(control_, std::move(plan),
                 [this, place, target, name = config.label(),
                  weak = std::weak_ptr(pool)](const std::string& failure) {
                   const auto owner = weak.lock();
                   if (owner && owner->ProbeEnded(target, control_.Now(), failure)) {
                     if (failure.empty()) {
                       spdlog::info("{}: upstream {} is up again", name, target.address.ToString());
                     } else {
                       spdlog::warn("{}: upstream {} is down: {}", name, target.address.ToString(),
                                    failure);
                     }
                   }
                   probes_.erase(place);
                 });
}

}  // namespace idlegate
