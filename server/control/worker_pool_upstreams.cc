// The WorkerPool's part in taking upstreams out of service.
#include <algorithm>
#include <set>

#include "server/control/worker_pool.h"
#include "server/routing/listener_set.h"
#include "server/worker/connection.h"

namespace idlegate {

void WorkerPool::DrainUpstream(const std::string& address, bool draining,
                               std::optional<Duration> over,
                               std::function<void(std::optional<Draining>)> done) {
  if (frozen_) {
    return Hold(
        [=, this, done = std::move(done)] { DrainUpstream(address, draining, over, done); });
  }
  std::optional<Draining> outcome;
  for (const auto& listener : listeners_->current()) {
    Pools affected;
    for (const auto& pool : listener->port->AllPools()) {
      if (!pool->SetDraining(address, draining, control_.Now())) continue;
      if (!outcome) outcome = {.over = over.value_or(drain_)};
      for (const UpstreamStatus& status : pool->Status()) {
        if (status.IsAt(address)) outcome->sessions += status.connections;
      }
      if (draining) affected.push_back(pool);
    }
    Evacuate(affected, over.value_or(drain_), [address](const Connection& connection) {
      return connection.pool().IsAt(connection.backend, address);
    });
  }
  done(outcome);
}

// After a reload or a takeover. A session without `reconnect` stays on an upstream that is removed.
void WorkerPool::EvacuateUnwanted() {
  const auto unwanted = [](const Connection& connection) {
    const Backends::Standing standing = connection.pool().StandingOf(connection.backend);
    return connection.session.liveness().waits().leave_at == kNever &&
           (standing == Backends::Standing::kDraining ||
            (standing == Backends::Standing::kRemoved && connection.session.may_reconnect()));
  };
  for (const auto& listener : listeners_->current()) {
    Pools affected = listener->port->AllPools();
    std::erase_if(affected, [](const auto& pool) {
      return std::ranges::none_of(pool->Status(), [](const UpstreamStatus& status) {
        return status.state >= UpstreamState::kDraining && status.connections != 0;
      });
    });
    Evacuate(affected, drain_, unwanted);
  }
}

// Pools that redial at one pace share a schedule. With one each, the few sessions of each of many
// routes would all leave at once.
void WorkerPool::Evacuate(const Pools& pools, Duration over, const Filter& chosen) {
  std::map<Duration, std::set<std::shared_ptr<UpstreamPool>>> by_spacing;
  for (const auto& pool : pools) by_spacing[pool->redial_spacing()].insert(pool);
  for (auto& entry : by_spacing) {
    const auto filter = [group = std::move(entry.second), chosen](const Connection& connection) {
      return connection.backend && group.contains(connection.binding->route.pool) &&
             chosen(connection);
    };
    const auto schedule = [over, spacing = entry.first](size_t count) {
      const auto [first, last] = DrainSchedule(over)(count);
      return std::pair(first, std::max(last, spacing * static_cast<int64_t>(count)));
    };
    CloseEvenly(filter, 1, CloseReason::kUpstreamDrained, schedule, [](size_t) {});
  }
}

}  // namespace idlegate
