#include "server/worker/bindings.h"

#include <utility>

namespace idlegate {

void Bindings::Configure(const Listeners& listeners) {
  in_force_.clear();
  for (const auto& listener : listeners) {
    For(listener);
    in_force_[listener->port.get()] = listener.get();
  }
  for (const auto& [listener, binding] : all_) {
    if (const ListenerConfig* latest = LatestConfig(*listener)) binding->policy.Retime(*latest);
  }
  emptied_ = true;
  DropUnused();
}

Binding& Bindings::For(const std::shared_ptr<const Listener>& listener) {
  std::unique_ptr<Binding>& binding = all_[listener.get()];
  if (!binding) {
    const Route& route = listener->route;
    binding =
        std::make_unique<Binding>(Binding{listener, route, Policy(route.config, route.protocol),
                                          listener->port->stats[index_], worker_});
    if (const ListenerConfig* latest = LatestConfig(*listener)) binding->policy.Retime(*latest);
  }
  return *binding;
}

const Listener* Bindings::Latest(const Listener& listener) const {
  const auto latest = in_force_.find(listener.port.get());
  return latest != in_force_.end() ? latest->second : nullptr;
}

const ListenerConfig* Bindings::LatestConfig(const Listener& listener) const {
  const Listener* latest = Latest(listener);
  return latest != nullptr ? latest->config.get() : nullptr;
}

void Bindings::DropUnused() {
  if (!std::exchange(emptied_, false) || all_.size() == in_force_.size()) return;
  std::erase_if(all_, [this](const auto& entry) {
    const auto latest = in_force_.find(entry.first->port.get());
    return entry.second->connections == 0 &&
           (latest == in_force_.end() || latest->second != entry.first);
  });
}

}  // namespace idlegate
