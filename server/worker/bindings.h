// One worker's use of each generation of listeners. A generation lasts while it is in force or has
// connections, since a reload changes a session's timing but not its framing or its upstreams.
#pragma once

#include <memory>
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
  // When to ask a backend's FreezeWatch again, so that most heartbeats take no lock. There are two
  // for each backend: for connections that have not answered a ping, and for those that have.
  std::vector<TimePoint> probe_after;
};

class Bindings {
 public:
  Bindings(WorkerParts& worker, size_t worker_index) : worker_(worker), index_(worker_index) {}

  // Puts these in force. Earlier generations of their ports take the new timing.
  void Configure(const Listeners& listeners);
  // Made if there is none, with the timing that is in force for its port.
  Binding& For(const std::shared_ptr<const Listener>& listener);
  // The settings in force for this listener's port, if it still has any.
  [[nodiscard]] const Listener* Latest(const Listener& listener) const;
  [[nodiscard]] const ListenerConfig* LatestConfig(const Listener& listener) const;
  [[nodiscard]] size_t size() const { return all_.size(); }

  static void Join(Binding& binding) { ++binding.connections; }
  void Leave(Binding& binding) { emptied_ = --binding.connections == 0 || emptied_; }
  // Between turns, when no step refers to a binding.
  void DropUnused();

 private:
  WorkerParts& worker_;
  size_t index_;
  std::unordered_map<const Listener*, std::unique_ptr<Binding>> all_;
  std::unordered_map<const Port*, const Listener*> in_force_;
  bool emptied_ = false;
};

}  // namespace idlegate
