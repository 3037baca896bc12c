// Looks upstream names up, again and again, where a hanging lookup holds up nothing else.
#pragma once

#include <map>
#include <memory>
#include <set>
#include <string>
#include <vector>

#include "server/net/background.h"
#include "server/upstream/upstream_pool.h"

namespace idlegate {

// Lives on the control loop.
class Resolver {
 public:
  explicit Resolver(EventLoop& control) : control_(control) {}
  ~Resolver();

  // Keeps the pool's names fresh for as long as it exists and lists them.
  void Follow(const std::shared_ptr<UpstreamPool>& pool);

 private:
  struct Name {
    std::set<std::weak_ptr<UpstreamPool>, std::owner_less<>> pools;
    TimerHandle next_lookup;
    bool looking = false;
    bool failing = false;
  };

  void LookUp(const std::string& host);
  void Answered(const std::string& host, std::future<std::vector<Address>> answer);

  EventLoop& control_;
  std::map<std::string, Name> names_;
  Background background_{control_};
};

}  // namespace idlegate
