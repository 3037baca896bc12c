#include "server/upstream/resolver.h"

#include <spdlog/spdlog.h>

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
