// A listener's routes: what a client must show to take one, and which keys stay with the port.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/kinds.h"

namespace idlegate {

struct ListenerConfig;

// An empty member matches every client.
struct RouteSelector {
  // In lower case. "*.example.com" matches every name under it, at any depth.
  std::vector<std::string> hosts;
  std::string alpn;
  // Whole segments, with no slash at the end. It has nothing that a backend could decode or drop.
  std::string path;
  bool operator==(const RouteSelector&) const = default;
};

inline constexpr std::string_view kHttpAlpn = "http/1.1";

}  // namespace idlegate

namespace idlegate::config {

inline constexpr size_t kMaxRoutes = 4096;

extern const Kind<std::string> kRouteHost, kRoutePath;

// These take a listener's key by its dotted name.
// A route cannot have it.
bool IsPortKey(std::string_view key);
// It applies before a route is chosen, or is a map that holds such a key.
bool BearsOnPort(std::string_view key);

// Checks the last of `port.routes` against the port and the routes before it.
void CheckRoute(const Section& section, const ListenerConfig& port);
// Keeps each route's `identity.send_header` from the clients of the others.
void ReserveHeaders(ListenerConfig& port);
// Has TLS offer the protocol names that the routes need.
void SettleAlpn(ListenerConfig& port);

}  // namespace idlegate::config
