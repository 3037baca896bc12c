#include "server/handoff/mapping.h"

#include <cstring>

namespace idlegate::handoff {

uint32_t Mapper::PlaceOf(const ListenerPtr& listener) {
  const auto [entry, added] =
      listener_places.try_emplace(listener.get(), static_cast<uint32_t>(listeners.size()));
  if (added) listeners.push_back(listener);
  return entry->second;
}

void Mapper::WipeSecrets() {
  for (std::string* secret : secrets) explicit_bzero(secret->data(), secret->size());
  secrets.clear();
}

void Map(Mapper& mapper, std::string& wire, SecretBytes& secret) {
  mapper.secrets.push_back(&wire);
  if (mapper.reading) {
    secret = wire;
  } else {
    wire = secret;
  }
}

void Map(Mapper& mapper, int64_t& wire, BoundedTime bounded) {
  constexpr TimePoint kLatest{Duration(int64_t{1} << 62)};  // 146 years after the boot.
  bounded.time = std::min(bounded.time, kLatest);
  Map(mapper, wire, bounded.time);
  Require(bounded.time >= TimePoint() && bounded.time <= kLatest, "a time is out of range");
}

void Map(Mapper& mapper, uint32_t& wire, Descriptor descriptor) {
  std::vector<int>& all = mapper.descriptors;
  if (!mapper.reading) {
    wire = static_cast<uint32_t>(all.size());
    return all.push_back(descriptor.fd);
  }
  Require(wire < all.size() && all[wire] >= 0, "a message lacks a descriptor");
  descriptor.fd = std::exchange(all[wire], -1);
}

void Map(Mapper& mapper, uint32_t& wire, ListenerPtr& listener) {
  if (!mapper.reading) wire = mapper.PlaceOf(listener);
  Require(wire < mapper.listeners.size(), "a message lacks a listener");
  if (mapper.reading) listener = mapper.listeners[wire];
}

void Map(Mapper& mapper, std::string& wire, Identity& identity) {
  if (mapper.reading) {
    identity = Identity(wire);
  } else {
    wire = identity.text();
  }
}

// It goes by its name, so that a new reason does not touch the format.
void Map(Mapper& mapper, std::string& wire, CloseReason& reason) {
  if (!mapper.reading) wire = Name(reason);
  const auto* found = std::ranges::find(kCloseReasonNames, wire);
  if (found == kCloseReasonNames.end()) throw UnknownValue("the close reason " + wire);
  reason = static_cast<CloseReason>(found - kCloseReasonNames.begin());
}

void Map(Mapper& mapper, wire::Pair& wire, std::pair<std::string, std::string>& pair) {
  FIELD(name, pair.first);
  FIELD(value, pair.second);
}

void Map(Mapper& mapper, wire::NamedNumber& wire, uint64_t& number) { FIELD(value, number); }

void Map(Mapper& mapper, std::string& wire, IpBytes& ip) {
  if (!mapper.reading) wire.assign(reinterpret_cast<const char*>(ip.data()), ip.size());
  Require(wire.size() == ip.size(), "an address has the wrong size");
  wire.copy(reinterpret_cast<char*>(ip.data()), ip.size());
}

void Map(Mapper& mapper, wire::Address& wire, Address& address) {
  FIELD(ip, address.ip);
  FIELD(port, address.port);
}

void Map(Mapper& mapper, wire::Overrides& wire, TimeoutOverrides& overrides) {
  std::map<std::string, uint64_t, std::less<>> timeouts;
  for (size_t i = 0; i < overrides.size(); ++i) {
    if (overrides[i]) timeouts.emplace(kOverridableTimeouts[i].name, overrides[i]->count());
  }
  FIELD(timeouts, timeouts);
  for (size_t i = 0; i < overrides.size(); ++i) {
    const auto given = timeouts.find(kOverridableTimeouts[i].name);
    if (given != timeouts.end()) overrides[i] = Duration(given->second);
  }
}

void Parse(std::string_view bytes, google::protobuf::MessageLite& wire) {
  Require(
      bytes.size() <= INT_MAX && wire.ParseFromArray(bytes.data(), static_cast<int>(bytes.size())),
      "a message is damaged");
}

}  // namespace idlegate::handoff
