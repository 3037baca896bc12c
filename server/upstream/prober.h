// Probes the backends whose pool asks for that: those in doubt or down, and all under `health`.
#pragma once

#include <list>
#include <map>
#include <memory>

#include "server/upstream/probe.h"

namespace idlegate {

// Lives on the control loop, which it does not wake while all is well.
class Prober {
 public:
  explicit Prober(EventLoop& control) : control_(control) {}
  ~Prober();

  // From now on the pool is probed under these settings, for as long as it exists.
  void Follow(const std::shared_ptr<UpstreamPool>& pool,
              std::shared_ptr<const ListenerConfig> config, std::shared_ptr<const TlsContext> tls);

 private:
  struct Followed {
    std::shared_ptr<const ListenerConfig> config;
    std::shared_ptr<const TlsContext> tls;
  };

  void Run();
  void Begin(const std::shared_ptr<UpstreamPool>& pool, const Followed& followed,
             const UpstreamPool::Target& target, const Health::State& health);

  EventLoop& control_;
  std::map<std::weak_ptr<UpstreamPool>, Followed, std::owner_less<>> pools_;
  std::list<std::optional<Probe>> probes_;
  Alarm next_{control_, [this] { Run(); }};
  std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

}  // namespace idlegate
