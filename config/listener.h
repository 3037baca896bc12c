// Reads one entry of `listeners`, and the parts of it that have files of their own.
#pragma once

#include "config/config.h"
#include "config/section.h"

namespace idlegate::config {

// Stands in for a protocol that is missing or misspelt, while the other faults are gathered.
inline constexpr auto kUnknownProtocol = static_cast<ProtocolKind>(UINT8_MAX);

constexpr bool MayBe(ProtocolKind protocol, ProtocolKind wanted) {
  return protocol == wanted || protocol == kUnknownProtocol;
}

ListenerConfig ReadListener(Section& section);

// Reads `heartbeat` and `goodbye`. The framing and the timeouts are already in `listener`.
void ReadHeartbeatAndGoodbye(Section& section, ListenerConfig& listener);

// Reads the keys under `identity`. `auth` and `tls` are already in `listener`.
void ReadIdentity(Section& section, ListenerConfig& listener);

// Reads the `tls` key beside the `url` of a hook or of Redis.
void ReadClientTls(Section& section, std::string_view url, ClientTlsConfig& tls);

// The most bytes that can follow the length field. Negative if no frame is possible.
int64_t LargestBody(const LengthConfig& length);

inline constexpr std::string_view kNeedsUpstream = "has no use without an upstream";

// "has no use with protocol: raw", and the like.
std::string NoUseWith(ProtocolKind protocol);

}  // namespace idlegate::config
