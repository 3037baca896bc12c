#include "server/upstream/resolver.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "server/net/listen.h"

namespace idlegate {
namespace {

constexpr Duration kRefreshEvery = std::chrono::seconds(3);
constexpr Duration kRetryEvery = std::chrono::seconds(1);

}  // namespace

Resolver::~Resolver() {
  for (const auto& [host, name] : names_) control_.timer().DelTimeout(name.next_lookup);
}

void Resolver::Follow(const std::shared_ptr<UpstreamPool>& pool) {
  for (const std::string& host : pool->Names()) {
    names_[host].pools.insert(pool);
    LookUp(host);
  }
}

void Resolver::LookUp(const std::string& host) {
  Name& name = names_.at(host);
  if (name.looking) return;
  control_.timer().DelTimeout(name.next_lookup);
  std::erase_if(name.pools, [&](const auto& weak) {
    const auto pool = weak.lock();
    return !pool || std::ranges::count(pool->Names(), host) == 0;
  });
  if (name.pools.empty()) {
    names_.erase(host);
    return;
  }
  name.looking = true;
  background_.Run<std::vector<Address>>([host] { return Resolve({host, 0}); },
                                        std::bind_front(&Resolver::Answered, this, host));
}

void Resolver::Answered(const std::string& host, std::future<std::vector<Address>> answer) {
  std::vector<Address> addresses;
  std::string error;
  try {
    addresses = answer.get();
  } catch (const std::runtime_error& failure) {
    error = failure.what();
  }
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
  for (const auto& weak : name.pools) {
    if (const auto pool = weak.lock()) pool->Resolved(host, addresses, control_.Now());
  }
  name.next_lookup =
      control_.timer().AddTimeout(control_.Now() + (name.failing ? kRetryEvery : kRefreshEvery),
                                  [this, host] { LookUp(host); });
}

}  // namespace idlegate
