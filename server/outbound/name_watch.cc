#include "server/outbound/name_watch.h"

#include <algorithm>

#include "server/net/listen.h"

namespace idlegate {
namespace {

// A Redis that has moved is then found well before this node's lease ends.
constexpr Duration kLookUpEvery = std::chrono::seconds(1);

}  // namespace

bool AddressHistory::Record(const std::vector<std::string>& answer, TimePoint now) {
  const size_t known = entries_.size();
  for (const std::string& address : answer) entries_[address] = {now, true};
  const bool any_new = entries_.size() > known;
  const auto forgotten = [now](const auto& item) { return now - item.second.seen >= kMemory; };
  bool moved = false;
  for (auto& item : entries_) {
    if (item.second.seen != now && (any_new || forgotten(item))) {
      moved |= std::exchange(item.second.held, false);
    }
  }
  std::erase_if(entries_, forgotten);
  return moved;
}

bool AddressHistory::Holds(const std::string& address) const {
  const auto entry = entries_.find(address);
  return entry != entries_.end() && entry->second.held;
}

NameWatch::NameWatch(EventLoop& loop, std::string host, std::function<void(bool)> on_lookup)
    : loop_(loop), host_(std::move(host)), on_lookup_(std::move(on_lookup)) {
  LookUp();
}

void NameWatch::LookUp() {
  background_.Run<std::vector<Address>>([host = host_] { return Resolve({host, 0}); },
                                        std::bind_front(&NameWatch::OnAnswer, this));
}

void NameWatch::OnAnswer(std::future<std::vector<Address>> answer) {
  looked_up_ = true;
  next_.SetIn(kLookUpEvery);
  bool moved = false;
  try {
    const std::vector<Address> found = answer.get();
    addresses_.resize(found.size());
    std::ranges::transform(found, addresses_.begin(), &Address::IpText);
    moved = history_.Record(addresses_, loop_.Now());
  } catch (const std::runtime_error& error) {
    failure_ = error.what();
  }
  on_lookup_(moved);
}

}  // namespace idlegate
