// Why a session ended.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <string_view>

namespace idlegate {

enum class CloseReason : uint8_t {
  kHeartbeatTimeout,
  kIdleTimeout,
  kLifetime,
  kHandshakeTimeout,
  kWriteTimeout,
  kClientClosed,
  kClientReset,
  kClientUnreachable,
  kUpstreamClosed,
  kUpstreamReset,
  kUpstreamUnreachable,
  kUpstreamStalled,
  kProtocolError,
  kDenied,
  kReplaced,
  kKicked,
  kShed,
  kOverloaded,
  kShutdown,
  kUpstreamDrained,
};

inline constexpr auto kCloseReasonNames = std::to_array<std::string_view>({"heartbeat_timeout",
                                                                           "idle_timeout",
                                                                           "lifetime",
                                                                           "handshake_timeout",
                                                                           "write_timeout",
                                                                           "client_closed",
                                                                           "client_reset",
                                                                           "client_unreachable",
                                                                           "upstream_closed",
                                                                           "upstream_reset",
                                                                           "upstream_unreachable",
                                                                           "upstream_stalled",
                                                                           "protocol_error",
                                                                           "denied",
                                                                           "replaced",
                                                                           "kicked",
                                                                           "shed",
                                                                           "overloaded",
                                                                           "shutdown",
                                                                           "upstream_drained"});

constexpr std::string_view Name(CloseReason reason) {
  return kCloseReasonNames[static_cast<size_t>(reason)];
}

}  // namespace idlegate
