// Looks upstream names up, again and again, where a hanging lookup holds up nothing else.
#pragma once

#include <map>
#include <memory>
#include <mutex>
#include <string>
#include <vector>

#include "server/net/event_loop.h"
#include "server/worker/upstream_pool.h"

namespace idlegate {

// Lives on the control loop.
class Resolver {
 public:
  explicit Resolver(EventLoop& control);
  ~Resolver();

  // Keeps the pool's names fresh for as long as it exists.
  void Follow(const std::shared_ptr<UpstreamPool>& pool);

 private:
  struct User {
    std::weak_ptr<UpstreamPool> pool;
    size_t upstream;
  };
  struct Name {
    std::vector<User> users;
    TimerHandle next_lookup;
    bool looking = false;
    bool failing = false;
  };
  // getaddrinfo cannot be cancelled, so its threads may outlive the resolver.
  struct Doorway {
    std::mutex mutex;
    Resolver* resolver = nullptr;
  };

  void LookUp(const std::string& host);
  void Answered(const std::string& host, std::vector<Address> addresses, const std::string& error);

  EventLoop& control_;
  std::map<std::string, Name> names_;
  std::shared_ptr<Doorway> doorway_ = std::make_shared<Doorway>();
};

}  // namespace idlegate
