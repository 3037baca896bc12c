#include "server/worker/bindings.h"

#include <utility>

namespace idlegate {

void Bindings::Configure(const Listeners& listeners) {
  in_force_.clear();
  for (const auto& listener : listeners) in_force_[listener->port.get()] = listener;
  for (const auto& [listener, binding] : all_) Follow(*binding);
  emptied_ = true;
  DropUnused();
}

Binding& Bindings::For(const std::shared_ptr<const Listener>& listener) {
  std::unique_ptr<Binding>& binding = all_[listener.get()];
  if (!binding) {
    const Route& route = listener->route;
    binding =
        std::make_unique<Binding>(Binding{listener, route, Policy(route.config, route.protocol),
                                          listener->record().stats[index_], worker_});
    Follow(*binding);
    emptied_ = emptied_ || !binding->in_force;
  }
  return *binding;
}

void Bindings::Follow(Binding& binding) const {
  const Listener* latest = LatestOfRoute(*binding.listener);
  binding.in_force = latest == binding.listener.get();
  if (latest != nullptr) binding.policy.Retime(*latest->config);

  const ListenerConfig& own = *binding.listener->config;
  const auto answer_to = [&](const std::string& name) {
    binding.names.push_back(name);
    if (!own.route.empty()) binding.names.push_back(name + "/" + own.route);
  };
  binding.names.clear();
  answer_to(own.name);
  const ListenerConfig* port = LatestConfig(*binding.listener);
  if (port != nullptr && port->name != own.name) answer_to(port->name);
}

const std::shared_ptr<const Listener>& Bindings::Latest(const Listener& listener) const {
  static const std::shared_ptr<const Listener> none;
  const auto latest = in_force_.find(listener.port.get());
  return latest != in_force_.end() ? latest->second : none;
}

const ListenerConfig* Bindings::LatestConfig(const Listener& listener) const {
  const auto& latest = Latest(listener);
  return latest ? latest->config.get() : nullptr;
}

const Listener* Bindings::LatestOfRoute(const Listener& listener) const {
  const auto& latest = Latest(listener);
  if (!latest) return nullptr;
  if (listener.config->routed) return latest->config->routed ? latest.get() : nullptr;
  return latest->Find(listener.config->route);
}

void Bindings::DropUnused() {
  if (!std::exchange(emptied_, false)) return;
  std::erase_if(all_, [](const auto& entry) {
    return entry.second->connections == 0 && !entry.second->in_force;
  });
}

}  // namespace idlegate
