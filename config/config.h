// The gateway's settings, validated and with every default filled in.
#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "config/timeouts.h"

namespace idlegate {

struct HostPort {
  std::string host;  // A name or an address, without brackets.
  uint16_t port = 0;
  bool operator==(const HostPort&) const = default;
};

// IPv4 is held in its IPv6-mapped form, so that one comparison serves both families.
using IpBytes = std::array<uint8_t, 16>;

struct Cidr {
  IpBytes network{};
  int prefix_bits = 0;  // Of all 128.
  bool operator==(const Cidr&) const = default;
};

enum class ProtocolKind : uint8_t { kRaw, kLine, kLength, kWebSocket, kMqtt };
enum class Balance : uint8_t { kLeastConnections, kFirst, kHash };
enum class Dial : uint8_t { kFirstByte, kAccept };
enum class Messages : uint8_t { kRelay, kEvent, kEcho, kDiscard };
enum class Match : uint8_t { kExact, kPrefix, kPattern };

// A heartbeat as the user wrote it.
struct BytePattern {
  std::string bytes;
  std::vector<bool> any;  // As long as `bytes`; true where hex had `??`.
  bool operator==(const BytePattern&) const = default;
};

struct HeartbeatConfig {
  static constexpr size_t kMaxFrame = 256;

  Duration interval = kOff;
  // The interval was left to its default of a third of `timeouts.heartbeat`, and follows it.
  bool interval_is_derived = false;
  std::optional<BytePattern> ping;
  std::optional<BytePattern> pong;
  bool pong_off = false;  // Pings are swallowed unanswered, and the gateway sends none.
  Match match = Match::kExact;
  bool forward = false;
  Duration upstream_interval = kOff;
};

struct LengthConfig {
  size_t offset = 0;  // At most 248.
  size_t size = 4;    // 1 to 8.
  bool big_endian = true;
  int64_t adjust = 0;
};

struct WebSocketConfig {
  // From CanonicalOrigin(), or "*". Unset: any when relayed, else the same.
  std::optional<std::vector<std::string>> origins;
  std::vector<Cidr> forwarded_from;
  std::string health_path;
};

enum class IdentitySource : uint8_t {
  kOff,
  kCertificate,
  kClientId,
  kResponseHeader,
  kAuth,
  kQuery,
  kHeader,
  kFirstFrame
};
enum class IdentityEncoding : uint8_t { kText, kHex, kBcd };
enum class Duplicates : uint8_t { kAllow, kReplace, kRefuse };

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
};

struct TlsConfig {
  std::string certificate;
  std::string key;
  std::string client_ca;
  std::vector<std::string> alpn;
};

struct UpstreamTlsConfig {
  bool verify = true;
  std::string ca;           // Empty: the system's.
  std::string server_name;  // Empty: the upstream's host.
  std::string certificate;
  std::string key;
  std::vector<std::string> alpn;
};

enum class ProxyVersion : uint8_t { kOff, kV1, kV2 };

struct ProxyProtocolConfig {
  std::vector<Cidr> accept_from;  // Empty: no header is expected.
  ProxyVersion send = ProxyVersion::kOff;
};

struct LimitsConfig {
  std::optional<size_t> connections;
  std::optional<size_t> per_address;
  std::optional<double> accept_rate;  // A second.
  size_t max_message = size_t{16} << 20;
  std::vector<Cidr> allow;
  std::vector<Cidr> deny;
};

struct ListenerConfig {
  std::string name;
  HostPort listen;
  ProtocolKind protocol = ProtocolKind::kRaw;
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

  [[nodiscard]] bool relayed() const { return messages == Messages::kRelay; }
};

enum class LogLevel : uint8_t { kTrace, kDebug, kInfo, kWarn, kError, kOff };

struct LogConfig {
  LogLevel level = LogLevel::kInfo;
  bool json = false;
  bool operator==(const LogConfig&) const = default;
};

struct AdminConfig {
  HostPort listen;
  std::string token;       // Empty: none.
  std::string send_token;  // Likewise.
  bool operator==(const AdminConfig&) const = default;
};

// The values are part of the handoff format and of the event log's.
enum class EventType : uint8_t { kStart, kOpen, kClose, kOnline, kOffline, kMessage, kGap };

// Which events a sink is sent. It always gets its gaps.
struct EventTypes {
  [[nodiscard]] constexpr bool Has(EventType type) const { return (bits & Bit(type)) != 0; }
  constexpr void Remove(EventType type) { bits &= ~Bit(type); }
  static constexpr uint32_t Bit(EventType type) { return uint32_t{1} << static_cast<int>(type); }
  bool operator==(const EventTypes&) const = default;

  uint32_t bits = UINT32_MAX;
};

struct WebhookConfig {
  std::string url;
  std::string secret;  // Empty: unsigned.
  ClientTlsConfig tls;
  EventTypes types;
  bool operator==(const WebhookConfig&) const = default;
};

struct RedisConfig {
  std::string url;
  std::string prefix = "idlegate";
  ClientTlsConfig tls;
  size_t max_size = size_t{64} << 20;  // Of the stream.
  bool operator==(const RedisConfig&) const = default;
};

struct EventsConfig {
  bool to_stdout = true;
  EventTypes stdout_types;
  size_t history = 65536;
  size_t max_size = size_t{1} << 30;  // Of the log on disk.
  std::optional<WebhookConfig> webhook;
  std::optional<RedisConfig> redis;
  bool operator==(const EventsConfig&) const = default;
};

struct Config {
  std::optional<size_t> workers;  // Unset: auto.
  Duration batch_delay = std::chrono::milliseconds(1);
  Duration drain_delay{};
  Duration drain = std::chrono::seconds(5);
  size_t max_buffered = size_t{256} << 20;
  std::string node;
  LogConfig log;
  std::optional<AdminConfig> admin;
  EventsConfig events;
  std::string state;    // A directory. Empty: off.
  std::string handoff;  // Empty: off.
  Duration handoff_drain = std::chrono::hours(1);
  std::vector<std::shared_ptr<const ListenerConfig>> listeners;
};

}  // namespace idlegate
