// The rules between keys: defaults that follow from other keys, and keys that cannot go together.
// The table applies each to the map in which it stands, once the rows above it have been read.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "config/protocol_description.h"
#include "config/section.h"

namespace idlegate {
struct AdminConfig;
struct ClientTlsConfig;
struct Config;
struct EventsConfig;
struct IdentityConfig;
struct HealthConfig;
struct LengthConfig;
struct LimitsConfig;
struct UpstreamTlsConfig;
}  // namespace idlegate

namespace idlegate::config {

void SettleProcess(const Section& section, Config& config);
void CheckAdmin(const Section& section, const AdminConfig& admin);
void SettleEvents(const Section& section, EventsConfig& events);
void CheckClientTls(const Section& section, const std::string& url, const ClientTlsConfig& tls);
void RequireStateForMessages(const Section& section, const Config& config);

// Stands in for a protocol that is missing or misspelt, while the other faults are gathered.
extern const ProtocolDescription kUnknownProtocol;
Kind<const ProtocolDescription*> ProtocolAmong(ProtocolList protocols);
// "raw, line or length".
std::string ProtocolNames(ProtocolList protocols);
// Empty if the key `applies`, and else "has no use with protocol: raw" or the like.
std::string NoUseUnless(bool applies, const ProtocolDescription& protocol);

void SetListenerDefaults(const Section& section, ListenerConfig& listener);
void SettleDestination(const Section& section, ListenerConfig& listener);
void SettleMagic(const Section& section, LengthConfig& length);
void SettleTimeouts(const Section& section, ListenerConfig& listener);
void SettleKeepalive(const Section& section, ListenerConfig& listener);
void SettleHeartbeat(const Section& section, ListenerConfig& listener);
void CheckGoodbye(const Section& section, const ListenerConfig& listener);
void SettleIdentity(const Section& section, ListenerConfig& listener, ProtocolList protocols);
void SettleDial(const Section& section, ListenerConfig& listener);
void CheckTls(const Section& section);
void CheckUpstreamTls(const Section& section, const UpstreamTlsConfig& tls);
void CheckHealth(const Section& section, const HealthConfig& health);
void CheckReconnect(const Section& section, const ListenerConfig& listener);
void CheckLimits(const Section& section, const LimitsConfig& limits);

// Whether `identity.send_header` or the auth hook may set a header of this name.
bool MayAddHeader(std::string_view name);

// The rest are for a protocol's own checks.

// Refuses the intervals under `heartbeat`, since the gateway could send no ping.
void RefuseIntervals(const Section& section, std::string_view cause);
// Whether `pattern` has a ?? at an index from `from` to before `to`.
bool HasAnyByte(const BytePattern& pattern, size_t from, size_t to);
// Refuses a prefix or a separator under `identity` that holds `end`, which ends a frame.
void CheckNameAvoids(const Section& section, const IdentityConfig& identity, std::string_view end);
// Refuses a name that lies beyond the first `room` bytes of a frame.
void CheckNameIsWithin(const Section& section, const IdentityConfig& identity, int64_t header_size,
                       int64_t room);

}  // namespace idlegate::config
