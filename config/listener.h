// A listener's settings. Their keys are in listener_keys.h.
#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "config/heartbeat.h"
#include "config/kinds.h"
#include "config/names.h"
#include "config/protocol_description.h"
#include "config/routes.h"
#include "config/rules.h"
#include "config/timeouts.h"

namespace idlegate {

enum class Balance : uint8_t { kLeastConnections, kFirst, kHash };
template <>
inline constexpr auto kEnumNames<Balance> = EnumWords("least_connections", "first", "hash");

enum class Dial : uint8_t { kFirstByte, kAccept };
template <>
inline constexpr auto kEnumNames<Dial> = EnumWords("first_byte", "accept");

enum class Messages : uint8_t { kRelay, kEvent, kEcho, kDiscard };
template <>
inline constexpr auto kEnumNames<Messages> = EnumWords("off", "event", "echo", "discard");

struct LengthConfig {
  static constexpr size_t kVarint = 128;  // As `size`: base 128, low digits first.

  size_t offset = 0;  // At most 248.
  size_t size = 4;    // 1 to 8, or kVarint.
  bool big_endian = true;
  int64_t adjust = 0;
  std::string magic;  // Within `offset`.
  bool operator==(const LengthConfig&) const = default;
};

struct WebSocketConfig {
  // From CanonicalOrigin(), or "*". Unset: any when relayed, else the same.
  std::optional<std::vector<std::string>> origins;
  std::vector<Cidr> forwarded_from;
  std::string health_path;
  bool relays_http = false;
  // Those in which some route of the port names its clients, so that no client may send them.
  std::vector<std::string> reserved_headers;
  std::string http_paths;  // A regex. Empty: every path.
  bool operator==(const WebSocketConfig&) const = default;
};

enum class IdentitySource : uint8_t {
  kOff,
  kCertificate,
  kClientId,
  kResponseHeader,
  kAuth,
  kQuery,
  kHeader,
  kFirstFrame,
  kPath
};
template <>
inline constexpr auto kEnumNames<IdentitySource> =
    EnumWords("off", "certificate", "client_id", "response_header", "auth", "query", "header",
              "first_frame", "path");

enum class IdentityEncoding : uint8_t { kText, kHex, kBcd };
template <>
inline constexpr auto kEnumNames<IdentityEncoding> = EnumWords("text", "hex", "bcd");

enum class Duplicates : uint8_t { kAllow, kReplace, kRefuse };
template <>
inline constexpr auto kEnumNames<Duplicates> = EnumWords("allow", "replace", "refuse");

// The name in a client's greeting that must be its certificate's.
enum class MustMatch : uint8_t { kOff, kClientId, kUsername };
template <>
inline constexpr auto kEnumNames<MustMatch> = EnumWords("off", "client_id", "username");

struct IdentityConfig {
  static constexpr size_t kMaxSize = 256;
  static constexpr size_t kMaxFrame = 4096;  // How much of a first frame is searched for it.

  IdentitySource from = IdentitySource::kOff;
  bool trust_client = false;
  std::string name;
  // A first frame uses `prefix`, or `separator` and `field`, or `offset` and `size`.
  std::string prefix;
  std::string separator;
  size_t field = 0;  // Counted from 0.
  size_t offset = 0;
  size_t size = 0;
  IdentityEncoding encoding = IdentityEncoding::kText;
  Duplicates duplicates = Duplicates::kAllow;
  Duration offline_grace{};
  std::string name_space;  // Put in front of every identity.
  MustMatch must_match = MustMatch::kOff;
  std::string regex;  // Its first group is the name.
  std::string skip;   // A regex for the frames that may come before the one with the name.
  std::string send_header;
  bool operator==(const IdentityConfig&) const = default;
};

// For connections to a hook or Redis.
struct ClientTlsConfig {
  std::string ca;  // Empty: the system's.
  std::string certificate;
  std::string key;
  auto operator<=>(const ClientTlsConfig&) const = default;
};

struct AuthConfig {
  std::string url;
  Duration timeout = std::chrono::seconds(5);
  ClientTlsConfig tls;
  bool operator==(const AuthConfig&) const = default;
};

enum class TlsVersion : uint8_t { k10, k11, k12, k13 };
template <>
inline constexpr auto kEnumNames<TlsVersion> = EnumWords("1.0", "1.1", "1.2", "1.3");

struct TlsConfig {
  std::string certificate;  // This and `key` are empty if there are `certificates`.
  std::string key;
  std::string client_ca;
  std::vector<std::string> alpn;
  std::vector<KeyPairFiles> certificates;
  std::string crl;
  bool use_expired_crl = false;
  TlsVersion min_version = TlsVersion::k12;
  std::vector<std::string> ciphers;  // Empty: the system's.
  // `alpn` is what the routes need, so a client that shares none of it is served with none.
  bool alpn_is_derived = false;
  bool operator==(const TlsConfig&) const = default;
};

struct UpstreamTlsConfig {
  bool verify = true;
  std::string ca;           // Empty: the system's.
  std::string server_name;  // Empty: the upstream's host.
  std::string certificate;
  std::string key;
  std::vector<std::string> alpn;
  bool operator==(const UpstreamTlsConfig&) const = default;
};

enum class ProxyVersion : uint8_t { kOff, kV1, kV2 };
template <>
inline constexpr auto kEnumNames<ProxyVersion> = EnumWords("off", "v1", "v2");

struct ProxyProtocolConfig {
  std::vector<Cidr> accept_from;  // Empty: no header is expected.
  ProxyVersion send = ProxyVersion::kOff;
  bool operator==(const ProxyProtocolConfig&) const = default;
};

struct LimitsConfig {
  std::optional<size_t> connections;
  std::optional<size_t> per_address;
  std::optional<double> accept_rate;  // A second.
  size_t max_message = size_t{16} << 20;
  std::vector<Cidr> allow;
  std::vector<Cidr> deny;
  bool operator==(const LimitsConfig&) const = default;
};

struct HealthConfig {
  Duration interval = std::chrono::seconds(2);
  std::string path;  // Empty: a check only connects.
  bool operator==(const HealthConfig&) const = default;
};

struct ReconnectConfig {
  Duration within = std::chrono::seconds(30);
  double rate = 1000;  // A second.
  size_t buffer = size_t{64} << 10;
  size_t replay = 0;
  size_t swallow = 0;
  bool operator==(const ReconnectConfig&) const = default;
};

struct ListenerConfig {
  std::string name;
  HostPort listen;
  const ProtocolDescription* protocol = &config::kUnknownProtocol;
  std::vector<HostPort> upstreams;  // Empty unless `messages` is kRelay.
  Balance balance = Balance::kLeastConnections;
  Dial dial = Dial::kFirstByte;
  Messages messages = Messages::kRelay;
  HeartbeatConfig heartbeat;
  Timeouts timeouts;
  Duration client_keepalive = kOff;
  Duration upstream_keepalive = kOff;
  std::optional<std::string> goodbye;
  std::string line_delimiter;  // Empty: LF or CRLF.
  LengthConfig length;
  WebSocketConfig websocket;
  IdentityConfig identity;
  std::optional<AuthConfig> auth;
  std::optional<TlsConfig> tls;
  std::optional<UpstreamTlsConfig> upstream_tls;
  ProxyProtocolConfig proxy_protocol;
  LimitsConfig limits;
  std::optional<HealthConfig> health;
  std::optional<ReconnectConfig> reconnect;
  std::string preset;
  std::vector<std::string> line_starts;
  bool passes_stray_bytes = false;
  bool whole_frames = false;
  bool batch_data = false;

  // A listener with routes has only the settings of its port, and serves nobody itself. Each route
  // is whole, with the port's settings and the listener's `name`.
  bool routed = false;
  std::vector<std::shared_ptr<const ListenerConfig>> routes;  // A takeover does not carry them.
  std::string route;                                          // A route's own name.
  RouteSelector match;

  // Its routes, or else itself.
  [[nodiscard]] std::vector<const ListenerConfig*> Served() const {
    if (!routed) return {this};
    std::vector<const ListenerConfig*> all;
    all.reserve(routes.size());
    for (const auto& one : routes) all.push_back(one.get());
    return all;
  }
  // For the log.
  [[nodiscard]] std::string label() const { return route.empty() ? name : name + "/" + route; }
  [[nodiscard]] bool relayed() const { return messages == Messages::kRelay; }
  bool operator==(const ListenerConfig&) const = default;
};

}  // namespace idlegate
