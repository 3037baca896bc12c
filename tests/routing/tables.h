// Route tables that need no configuration file, and so may have routes that one would refuse.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "server/routing/route_table.h"

namespace idlegate {

enum class Speaks : uint8_t { kHttp, kEither, kFrames, kGreeting, kAnything };

struct SampleRoute {
  Speaks speaks = Speaks::kHttp;
  RouteSelector match;
};

inline RouteTable TableOf(const std::vector<SampleRoute>& routes) {
  RouteTable table;
  size_t place = 0;
  for (const auto& [speaks, match] : routes) {
    const ProtocolDescription protocol{
        .client_speaks_first = speaks <= Speaks::kEither || speaks == Speaks::kGreeting,
        .opens_with_http = speaks <= Speaks::kEither,
        .opens_without_http = speaks == Speaks::kEither};
    table.Add({.protocol = &protocol, .route = std::to_string(place++), .match = match},
              speaks == Speaks::kAnything);
  }
  return table;
}

inline std::string RequestFor(std::string_view path, std::string_view host = "h") {
  return std::string("GET ").append(path).append(" HTTP/1.1\r\nHost: ").append(host) += "\r\n\r\n";
}

}  // namespace idlegate
