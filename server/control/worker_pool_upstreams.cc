// The WorkerPool's part in taking upstreams out of service.
#include <algorithm>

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
    for (const auto& pool : listener->port->AllPools()) {
      if (!pool->SetDraining(address, draining, control_.Now())) continue;
      if (!outcome) outcome = {.over = over.value_or(drain_)};
      const int64_t before = outcome->sessions;
      for (const UpstreamStatus& status : pool->Status()) {
        if (status.IsAt(address)) outcome->sessions += status.connections;
      }
      // Many routes may list it, and each evacuation visits every connection.
      if (!draining || outcome->sessions == before) continue;
      Evacuate(pool, outcome->over, [address](const Connection& connection) {
        return connection.pool().IsAt(connection.backend, address);
      });
    }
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
    for (const auto& pool : listener->port->AllPools()) {
      const bool any = std::ranges::any_of(pool->Status(), [](const UpstreamStatus& status) {
        return status.state >= UpstreamState::kDraining && status.connections != 0;
      });
      if (any) Evacuate(pool, drain_, unwanted);
    }
  }
}

void WorkerPool::Evacuate(const std::shared_ptr<UpstreamPool>& pool, Duration over,
                          const Filter& chosen) {
  const auto filter = [pool, chosen](const Connection& connection) {
    return connection.binding->route.pool == pool && connection.backend && chosen(connection);
  };
  const auto schedule = [over, spacing = pool->redial_spacing()](size_t count) {
    const auto [first, last] = DrainSchedule(over)(count);
    return std::pair(first, std::max(last, spacing * static_cast<int64_t>(count)));
  };
  CloseEvenly(filter, 1, CloseReason::kUpstreamDrained, schedule, [](size_t) {});
}

}  // namespace idlegate
