// Decides which route a client takes, from its TLS handshake and its first bytes.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "server/protocol/close_reason.h"
#include "server/routing/route_table.h"

namespace idlegate {

struct RouteQuery {
  std::string_view server_name;  // From SNI, as it was sent.
  std::string_view alpn;
  std::string_view bytes;  // All that the client has sent.
  size_t seen = 0;         // How many of them an earlier query had, and was told to wait.
};

struct RouteChoice {
  enum class Kind : uint8_t {
    kWait,
    kStream,   // `route` takes it by its handshake alone.
    kRequest,  // `route` takes it by its request, and reads that itself.
    kHealthCheck,
    kRefusal,
  };

  bool operator==(const RouteChoice&) const = default;

  Kind kind = Kind::kWait;
  size_t route = RouteTable::kNone;
  // Of a refusal. With no status, as in "404 Not Found", the client is only closed.
  std::string_view status;
  CloseReason reason = CloseReason::kDenied;
  std::string cause;
};

// It never waits once there are HttpHead::kMaxSize bytes. `health_path` may be empty.
RouteChoice ChooseRoute(const RouteTable& table, std::string_view health_path,
                        const RouteQuery& query);

}  // namespace idlegate
