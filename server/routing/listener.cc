#include "server/routing/listener.h"

namespace idlegate {

std::vector<std::shared_ptr<UpstreamPool>> RouteRecord::Pools() {
  std::erase_if(pools, [](const auto& pool) { return pool.expired(); });
  std::vector<std::shared_ptr<UpstreamPool>> alive;
  for (const auto& weak : pools) {
    if (auto pool = weak.lock()) alive.push_back(std::move(pool));
  }
  return alive;
}

std::shared_ptr<RouteRecord> Port::RecordFor(const std::string& route) {
  std::weak_ptr<RouteRecord>& known = records_[route];
  std::shared_ptr<RouteRecord> record = known.lock();
  if (!record) known = record = std::make_shared<RouteRecord>(stats.size());
  return record;
}

std::map<std::string, std::shared_ptr<RouteRecord>> Port::RouteRecords() {
  std::erase_if(records_, [](const auto& entry) { return entry.second.expired(); });
  std::map<std::string, std::shared_ptr<RouteRecord>> alive;
  for (const auto& [name, weak] : records_) {
    if (auto record = weak.lock()) alive.emplace_hint(alive.end(), name, std::move(record));
  }
  return alive;
}

std::vector<std::shared_ptr<UpstreamPool>> Port::AllPools() {
  std::vector<std::shared_ptr<UpstreamPool>> all = Pools();
  for (const auto& [name, record] : RouteRecords()) {
    for (auto& pool : record->Pools()) all.push_back(std::move(pool));
  }
  return all;
}

std::vector<const Listener*> Listener::Served() const {
  if (!config->routed) return {this};
  std::vector<const Listener*> all;
  all.reserve(routes.size());
  for (const auto& each : routes) all.push_back(each.get());
  return all;
}

const Listener* Listener::Find(std::string_view route_name) const {
  if (!config->routed) return route_name.empty() ? this : nullptr;
  const size_t place = table.Named(route_name);
  return place != RouteTable::kNone ? routes[place].get() : nullptr;
}

std::vector<std::pair<std::string_view, std::shared_ptr<TlsContext>>> Listener::TlsContexts()
    const {
  std::vector<std::pair<std::string_view, std::shared_ptr<TlsContext>>> all;
  if (tls) all.emplace_back("tls", tls);
  if (route.upstream_tls) all.emplace_back("upstream_tls", route.upstream_tls);
  return all;
}

}  // namespace idlegate
