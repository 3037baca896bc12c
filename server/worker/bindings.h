// One worker's use of each generation of listeners. A generation lasts while it is in force or has
// connections, since a reload changes a session's timing but not its framing or its upstreams.
#pragma once

#include <memory>
#include <string>
#include <unordered_map>
#include <vector>

#include "server/routing/listener.h"
#include "server/session/policy.h"

namespace idlegate {

struct WorkerParts;

// What the connections of one route share on one worker.
struct Binding {
  const std::shared_ptr<const Listener> listener;
  const Route& route;
  Policy policy;
  ListenerStats& stats;
  WorkerParts& worker;
  size_t connections = 0;
  bool in_force = false;
  // What the admin API may call it: LISTENER or LISTENER/ROUTE, also as a reload has renamed it.
  std::vector<std::string> names;
  // When to ask a backend's FreezeWatch again, so that most heartbeats take no lock. There are two
  // for each backend: for connections that have not answered a ping, and for those that have.
  std::vector<TimePoint> probe_after;
};

class Bindings {
 public:
  Bindings(WorkerParts& worker, size_t worker_index) : worker_(worker), index_(worker_index) {}

  // Puts these in force. Earlier generations of their ports take the new timing.
  void Configure(const Listeners& listeners);
  // Made if there is none, with the timing that is in force for its route.
  Binding& For(const std::shared_ptr<const Listener>& listener);
  // The settings in force for this listener's port, if it still has any.
  [[nodiscard]] const std::shared_ptr<const Listener>& Latest(const Listener& listener) const;
  [[nodiscard]] const ListenerConfig* LatestConfig(const Listener& listener) const;
  // Likewise for its route, which is known by its name.
  [[nodiscard]] const Listener* LatestOfRoute(const Listener& listener) const;
  [[nodiscard]] size_t size() const { return all_.size(); }

  static void Join(Binding& binding) { ++binding.connections; }
  void Leave(Binding& binding) {
    emptied_ = (--binding.connections == 0 && !binding.in_force) || emptied_;
  }
  // Between turns, when no step refers to a binding.
  void DropUnused();

 private:
  void Follow(Binding& binding) const;

  WorkerParts& worker_;
  size_t index_;
  std::unordered_map<const Listener*, std::unique_ptr<Binding>> all_;
  std::unordered_map<const Port*, std::shared_ptr<const Listener>> in_force_;
  bool emptied_ = false;
};

}  // namespace idlegate
