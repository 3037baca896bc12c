#include "server/worker/resolver.h"

#include <spdlog/spdlog.h>

#include <thread>

#include "server/net/listen.h"

namespace idlegate {
namespace {

constexpr Duration kRefreshEvery = std::chrono::seconds(3);
constexpr Duration kRetryEvery = std::chrono::seconds(1);

}  // namespace

Resolver::Resolver(EventLoop& control) : control_(control) { doorway_->resolver = this; }

Resolver::~Resolver() {
  for (const auto& [host, name] : names_) control_.timer().DelTimeout(name.next_lookup);
  const std::lock_guard lock(doorway_->mutex);
  doorway_->resolver = nullptr;
}

void Resolver::Follow(const std::shared_ptr<UpstreamPool>& pool) {
  for (size_t i = 0; i < pool->upstreams().size(); ++i) {
    const std::string& host = pool->upstreams()[i].host;
    if (Address::Parse(host)) continue;
    names_[host].users.push_back({pool, i});
    LookUp(host);
  }
}

void Resolver::LookUp(const std::string& host) {
  Name& name = names_.at(host);
  if (name.looking) return;
  control_.timer().DelTimeout(name.next_lookup);
  std::erase_if(name.users, [](const User& user) { return user.pool.expired(); });
  if (name.users.empty()) {
    names_.erase(host);
    return;
  }
  name.looking = true;
  const auto look = [host, doorway = doorway_] {
    std::vector<Address> addresses;
    std::string error;
    try {
      addresses = Resolve({host, 0});
    } catch (const std::exception& failure) {
      error = failure.what();
    }
    const std::lock_guard lock(doorway->mutex);
    if (doorway->resolver == nullptr) return;
    doorway->resolver->control_.Post([host, doorway, addresses, error] {
      if (doorway->resolver != nullptr) doorway->resolver->Answered(host, addresses, error);
    });
  };
  try {
    std::thread(look).detach();
  } catch (const std::system_error& failure) {
    Answered(host, {}, "cannot resolve " + host + ": " + failure.what());
  }
}

void Resolver::Answered(const std::string& host, std::vector<Address> addresses,
                        const std::string& error) {
  Name& name = names_.at(host);
  name.looking = false;
  if (name.failing != addresses.empty()) {
    name.failing = addresses.empty();
    if (name.failing) {
      spdlog::warn("{}; trying again", error);
    } else {
      spdlog::info("{} resolves now", host);
    }
  }
  for (const User& user : name.users) {
    const auto pool = user.pool.lock();
    if (!pool) continue;
    for (Address& address : addresses) address.port = pool->upstreams()[user.upstream].port;
    pool->Resolved(user.upstream, addresses);
  }
  name.next_lookup =
      control_.timer().AddTimeout(control_.Now() + (name.failing ? kRetryEvery : kRefreshEvery),
                                  [this, host] { LookUp(host); });
}

}  // namespace idlegate
