// A listener's settings, and its part of the table of keys. key.h says how to read a row.
#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "config/key.h"
#include "config/kinds.h"
#include "config/names.h"
#include "config/protocol_description.h"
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

enum class Match : uint8_t { kExact, kPrefix, kPattern };
template <>
inline constexpr auto kEnumNames<Match> = EnumWords("exact", "prefix", "pattern");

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
  bool operator==(const HeartbeatConfig&) const = default;
};

struct LengthConfig {
  size_t offset = 0;  // At most 248.
  size_t size = 4;    // 1 to 8.
  bool big_endian = true;
  int64_t adjust = 0;
  bool operator==(const LengthConfig&) const = default;
};

struct WebSocketConfig {
  // From CanonicalOrigin(), or "*". Unset: any when relayed, else the same.
  std::optional<std::vector<std::string>> origins;
  std::vector<Cidr> forwarded_from;
  std::string health_path;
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
  kFirstFrame
};
template <>
inline constexpr auto kEnumNames<IdentitySource> = EnumWords(
    "off", "certificate", "client_id", "response_header", "auth", "query", "header", "first_frame");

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

  [[nodiscard]] bool relayed() const { return messages == Messages::kRelay; }
  bool operator==(const ListenerConfig&) const = default;
};

}  // namespace idlegate

namespace idlegate::config {

void LengthKeys(auto& key, LengthConfig& length) {
  key("offset", length.offset, Count(0, HeartbeatConfig::kMaxFrame - 8),
      "Bytes before the length field.");
  key("size", length.size, Count(1, 8), "Bytes in the length field.");
  key("endian", length.big_endian, Either("big", "little", "big"),
      "Byte order of the length field.");
  key("adjust", length.adjust, Integer(-65535, 65535), "Added to the field's value.");
}

void WebSocketKeys(auto& key, WebSocketConfig& websocket) {
  key("origins", websocket.origins, Optional(ListOf(kOrigin)),
      "Origins that may connect, such as https://example.com or file://, or *.");
  key("forwarded_from", websocket.forwarded_from, OrOff(ListOf(kNetwork)),
      "HTTP load balancers whose forwarding headers are believed.");
  key("health_path", websocket.health_path, OrOff(kUrlPath, ""),
      "A path that answers as /readyz does.");
}

// The maps that belong to one protocol each, and have its name.
void ProtocolMaps(auto& key, ListenerConfig& listener) {
  const auto map = [&](std::string_view name, auto help, auto example, const auto& rows) {
    const ProtocolDescription& protocol = *listener.protocol;
    const bool applies = protocol.name == name || &protocol == &kUnknownProtocol;
    key.Map(name, help, {.example = example, .no_use = NoUseUnless(applies, protocol)}, rows);
  };
  map("line", "Framing for protocol: line.", "{delimiter: \"#\"}", [&] {
    key("delimiter", listener.line_delimiter, kSeparator,
        "1 to 8 bytes. The default is LF or CRLF.");
  });
  map("length", "Framing for protocol: length. A frame is offset + size + value + adjust bytes.",
      "{offset: 0, size: 4}", [&] { LengthKeys(key, listener.length); });
  map("websocket", "Settings for protocol: websocket.", "{origins: [https://example.com]}",
      [&] { WebSocketKeys(key, listener.websocket); });
}

void HeartbeatKeys(auto& key, ListenerConfig& listener) {
  HeartbeatConfig& heartbeat = listener.heartbeat;
  const ProtocolDescription& protocol = *listener.protocol;
  const std::string no_use = NoUseUnless(protocol.takes_heartbeats, protocol);
  key("upstream_interval", heartbeat.upstream_interval, kTimeout,
      "Ping an upstream to which nothing was sent for this long.",
      {.lacks_upstream = !listener.relayed(),
       .no_use = NoUseUnless(protocol.takes_upstream_interval, protocol)});
  key("interval", heartbeat.interval, kTimeout, "Ping a client that has been silent this long.",
      {.no_use = no_use, .default_varies = true});
  key.Derived("interval_is_derived", heartbeat.interval_is_derived);
  key("ping", heartbeat.ping, Optional(kBytePattern), "The ping. PING on line.",
      {.no_use = no_use});
  key("pong", heartbeat.pong, OrOff(Optional(kBytePattern), heartbeat.pong_off ? "off" : ""),
      "The answer to a ping, or off for none. PONG on line.", {.no_use = no_use});
  key.Derived("pong_off", heartbeat.pong_off);
  key("match", heartbeat.match, Word<Match>(), "How a frame is compared with ping and pong.",
      {.no_use = no_use});
  key("forward", heartbeat.forward, kBool, "Pass heartbeats end to end, and only watch them.",
      {.lacks_upstream = !listener.relayed(), .no_use = no_use});
}

void TimeoutKeys(auto& key, ListenerConfig& listener) {
  Timeouts& timeouts = listener.timeouts;
  const KeyOptions varies{.default_varies = true};
  const KeyOptions of_upstream{.lacks_upstream = !listener.relayed()};
  key("heartbeat", timeouts.heartbeat, kTimeout,
      "Nothing heard from the client. Required on line and length.", varies);
  key("idle", timeouts.idle, kTimeout, "No data in either direction.", varies);
  key.Derived("idle_is_default", timeouts.idle_is_default);
  key("client_idle", timeouts.client_idle, kTimeout, "No data from the client.");
  key("lifetime", timeouts.lifetime, kTimeout, "The greatest age of a session.");
  key("upstream", timeouts.upstream, kTimeout, "An upstream that was pinged stays silent.",
      of_upstream);
  key("write", timeouts.write, kTimeout, "Output waits and its reader takes none of it.");
  key.Derived("write_is_default", timeouts.write_is_default);
  key("half_close", timeouts.half_close, kTimeout, "One side has finished and no data moves.",
      varies);
  key("linger", timeouts.linger, kFiniteTimeout,
      "The most time left for flushing after a verdict.");
  key("lifetime_jitter", timeouts.lifetime_jitter, kPercent,
      "The most by which a lifetime is lengthened at random.");
  key("handshake", timeouts.handshake, kTimeout, "From accept until the opening exchange is done.");
  key("connect", timeouts.connect, kTimeout, "One attempt to reach an upstream.", of_upstream);
  key.Apply(SettleTimeouts, listener);
}

void IdentityKeys(auto& key, IdentityConfig& identity) {
  using enum IdentitySource;
  key("from", identity.from, Word<IdentitySource>(), "The source of the identity.",
      {.required = "say where a client's identity comes from"});
  const IdentitySource from = identity.from;
  const auto only_if = [&](bool applies, KeyOptions options = {}) {
    if (!applies) options.no_use = "has no use with from: " + std::string(ConfigName(from));
    options.decided_by = "from";
    return options;
  };
  const bool is_on = from != IdentitySource::kOff;
  const bool in_frame = from == kFirstFrame;
  const KeyOptions by_offset = only_if(in_frame, {.shown = identity.size != 0});
  key("trust_client", identity.trust_client, kBool, "Believe a name that the client only claims.",
      only_if(is_on));
  key("name", identity.name, kText, "The header or query parameter.",
      only_if(from == kQuery || from == kHeader || from == kResponseHeader,
              {.required = "which header or query parameter holds it"}));
  key("prefix", identity.prefix, kByteString,
      "The identity is the rest of a first frame that starts with this.", only_if(in_frame));
  key("separator", identity.separator, kSeparator,
      "What stands between the fields of the first frame.",
      only_if(in_frame, {.required = "what stands between the fields", .required_with = "field"}));
  key("field", identity.field, Ordinal(256), "Which field holds the identity, counted from 1.",
      only_if(in_frame, {.required = "which field holds the identity, counted from 1",
                         .required_with = "separator",
                         .shown = !identity.separator.empty()}));
  key("offset", identity.offset, Count(0, IdentityConfig::kMaxFrame),
      "Bytes from the start of the first frame to the identity.", by_offset);
  key("size", identity.size, Count(1, IdentityConfig::kMaxSize), "Bytes that hold the identity.",
      only_if(in_frame, {.default_varies = true, .shown = by_offset.shown}));
  key("encoding", identity.encoding, Word<IdentityEncoding>(), "How those bytes become a name.",
      by_offset);
  key("must_match", identity.must_match, Word<MustMatch>(),
      "The name in an MQTT CONNECT that must be the certificate's.", only_if(from == kCertificate));
  key("duplicates", identity.duplicates, Word<Duplicates>(),
      "What a second session of one identity does.", only_if(is_on));
  key("offline_grace", identity.offline_grace, kDelay,
      "How long an identity stays online after its last session.", only_if(is_on));
  key("namespace", identity.name_space, kNamespace, "Put in front of every identity.",
      only_if(is_on));
}

void AuthoritiesKey(auto& key, std::string& path) {
  key("ca", path, kPath, "Path of the trusted authorities. The default is the system's.");
}

void ClientCertificateKeys(auto& key, auto& tls) {
  key("certificate", tls.certificate, kPath, "Path of a client certificate.",
      {.required = "a key needs its certificate", .required_with = "key"});
  key("key", tls.key, kPath, "Path of its key.",
      {.required = "a certificate needs its key", .required_with = "certificate"});
}

void AlpnKey(auto& key, std::vector<std::string>& names) {
  key("alpn", names, OrOff(ListOf(kAlpnName), "[]"),
      "Protocol names for ALPN, in order of preference.");
}

// The `tls` beside the `url` of a hook or of Redis.
void ClientTlsMap(auto& key, const std::string& url, ClientTlsConfig& tls) {
  key.Map("tls", "For an https:// or rediss:// url.", MapOrOff("{ca: ca.pem}"), [&] {
    AuthoritiesKey(key, tls.ca);
    ClientCertificateKeys(key, tls);
  });
  key.Apply(CheckClientTls, url, tls);
}

void AuthKeys(auto& key, AuthConfig& auth) {
  key("url", auth.url, kHttpUrl, "Where to post.",
      {.required = "the hook that admits or denies each client"});
  key("timeout", auth.timeout, kFiniteTimeout, "No answer within this denies.");
  ClientTlsMap(key, auth.url, auth.tls);
}

void TlsKeys(auto& key, TlsConfig& tls) {
  key("certificate", tls.certificate, kPath, "Path of the PEM certificate chain.");
  key("key", tls.key, kPath, "Path of its PEM key.");
  key("certificates", tls.certificates, ListOf(kKeyPairFiles, 1),
      "Several pairs, chosen by SNI and type of key. The first is the fallback.");
  AlpnKey(key, tls.alpn);
  key("client_ca", tls.client_ca, kPath,
      "Path of the authorities for client certificates, which become mandatory.");
  key("crl", tls.crl, kPath, "Path of the lists of revoked client certificates.");
  key("expired_crl", tls.use_expired_crl, Either("refuse", "use", "use"),
      "Whether a list that has expired refuses all its issuer's clients, or stays in use.",
      {.shown = !tls.crl.empty()});
  key("min_version", tls.min_version, kTlsVersion, "The oldest version that a client may use.");
  key("ciphers", tls.ciphers, ListOf(kText, 1), "OpenSSL's names. The default is the system's.");
  key.Apply(CheckTls);
}

void UpstreamTlsKeys(auto& key, UpstreamTlsConfig& tls) {
  key("verify", tls.verify, kBool, "Check the upstream's certificate and name.");
  AuthoritiesKey(key, tls.ca);
  key("server_name", tls.server_name, kServerName,
      "The name to send and verify. The default is the upstream's host.");
  ClientCertificateKeys(key, tls);
  AlpnKey(key, tls.alpn);
  key.Apply(CheckUpstreamTls, tls);
}

void ProxyProtocolKeys(auto& key, ListenerConfig& listener) {
  key("accept_from", listener.proxy_protocol.accept_from, OrOff(ListOf(kNetwork, 1)),
      "Peers that must send a header. All others are refused.");
  key("send", listener.proxy_protocol.send, Word<ProxyVersion>(), "The header to send upstream.",
      {.lacks_upstream = !listener.relayed()});
}

void LimitKeys(auto& key, LimitsConfig& limits) {
  const auto count = OrOff(Optional(Count(1, 1'000'000'000)));
  key("connections", limits.connections, count, "Connections at once.");
  key("per_address", limits.per_address, count, "Connections at once from one address.");
  key("accept_rate", limits.accept_rate, OrOff(Optional(kRate)),
      "New connections, such as 100/s or 600/m.");
  key("max_message", limits.max_message, kByteSize,
      "The largest message that the gateway assembles.");
  key("allow", limits.allow, OrOff(ListOf(kNetwork, 1)), "Only these networks may connect.");
  key("deny", limits.deny, OrOff(ListOf(kNetwork)), "These networks may not connect.");
  key.Apply(CheckLimits, limits);
}

void HealthKeys(auto& key, HealthConfig& health) {
  key("interval", health.interval, kFiniteTimeout, "Connect to each upstream this often.");
  key("path", health.path, OrOff(kUrlPath, ""), "Also GET this path, and expect 2xx or 3xx.");
  key.Apply(CheckHealth, health);
}

void ReconnectKeys(auto& key, ReconnectConfig& reconnect) {
  key("within", reconnect.within, kFiniteTimeout,
      "How long a client is held while it has no upstream.");
  key("rate", reconnect.rate, kRate, "Redials of this listener, such as 1000/s.");
  key("buffer", reconnect.buffer, kByteSize,
      "A client is not read while this much of its frames is held.");
  key("replay", reconnect.replay, Count(0, 100),
      "How many of the client's first frames are its login.");
  key("swallow", reconnect.swallow, Count(0, 100),
      "How many frames of the upstream answer that login.");
}

// `protocols` are those that `protocol` may name.
void ListenerKeys(auto& key, ListenerConfig& listener, ProtocolList protocols) {
  key("name", listener.name, TextUpTo(256),
      "The name in events, logs and metrics. The default is the address.");
  key("listen", listener.listen, kListenAddress, "host:port to bind. Port 0 picks a free one.",
      {.required = "such as 127.0.0.1:7000"});
  key("protocol", listener.protocol, ProtocolAmong(protocols), "How the stream is cut into frames.",
      {.required = "expected " + ProtocolNames(protocols)});
  const ProtocolDescription& protocol = *listener.protocol;
  key.Apply(SetListenerDefaults, listener);

  key("upstream", listener.upstreams, ListOf(kUpstreamAddress, 1),
      "host:port of the backend, or a list of them.");
  key("messages", listener.messages, Word<Messages>(),
      "What becomes of a message where there is no upstream.", {.shown = !listener.relayed()});
  key.Apply(SettleDestination, listener);
  const bool lacks_upstream = !listener.relayed();
  key("balance", listener.balance, Word<Balance>(), "How an upstream is chosen.",
      {.lacks_upstream = lacks_upstream, .default_varies = true});
  key("dial", listener.dial, Word<Dial>(), "When to connect to the upstream.",
      {.lacks_upstream = lacks_upstream, .default_varies = true});
  OptionalMap(key, "health", listener.health,
              "Active checks, besides what clients show of an upstream.",
              {.example = "{interval: 2s}",
               .shorthand = MapOptions::Or::kTrueOrFalse,
               .lacks_upstream = lacks_upstream},
              [&](HealthConfig& health) { HealthKeys(key, health); });
  OptionalMap(key, "reconnect", listener.reconnect,
              "Hold a client whose upstream goes, and connect it again.",
              {.example = "{within: 30s}",
               .shorthand = MapOptions::Or::kTrueOrFalse,
               .lacks_upstream = lacks_upstream},
              [&](ReconnectConfig& reconnect) { ReconnectKeys(key, reconnect); });
  key.Apply(CheckReconnect, listener);

  ProtocolMaps(key, listener);
  key.Map("heartbeat",
          "What a heartbeat looks like, and when the gateway sends one. With off, every line is "
          "data.",
          {.example = "{interval: 10s}; the deadline is timeouts: {heartbeat: 30s}",
           .shorthand = MapOptions::Or::kOff,
           .shown_off = !protocol.default_ping.empty() && !listener.heartbeat.ping},
          [&] { HeartbeatKeys(key, listener); });
  key("goodbye", listener.goodbye, OrOff(Optional(kByteString)),
      "A last message to a client that the gateway closes. {reason} is filled in.",
      {.shown = protocol.takes_goodbye});
  key.Map("timeouts", "When a connection is closed.", {.example = "{heartbeat: 30s, idle: 10m}"},
          [&] { TimeoutKeys(key, listener); });
  // The default for clients with a heartbeat deadline has no spelling of its own.
  const bool probes_both = listener.client_keepalive == listener.upstream_keepalive;
  key("tcp_keepalive", listener.upstream_keepalive, kTimeout,
      "Silence before the kernel probes either side, in whole seconds.",
      {.default_varies = true,
       .shown = probes_both || !lacks_upstream,
       .remark = probes_both ? "" : "upstream only"});
  key.Derived("client_keepalive", listener.client_keepalive);

  key.Map("identity", "How a client is named.",
          {.example = "{from: certificate}",
           .shorthand = MapOptions::Or::kOff,
           .shown_off = listener.identity.from == IdentitySource::kOff},
          [&] { IdentityKeys(key, listener.identity); });
  OptionalMap(key, "auth", listener.auth, "An HTTP hook that admits or denies each client.",
              MapOrOff("{url: https://example.com/admit}"),
              [&](AuthConfig& auth) { AuthKeys(key, auth); });
  OptionalMap(key, "tls", listener.tls, "TLS towards clients.",
              MapOrOff("{certificate: chain.pem, key: key.pem}"),
              [&](TlsConfig& tls) { TlsKeys(key, tls); });
  OptionalMap(key, "upstream_tls", listener.upstream_tls, "TLS towards upstreams.",
              {.shorthand = MapOptions::Or::kTrueOrFalse, .lacks_upstream = lacks_upstream},
              [&](UpstreamTlsConfig& tls) { UpstreamTlsKeys(key, tls); });
  key.Map("proxy_protocol", "The PROXY header, in and out.",
          MapOrOff("{accept_from: [10.0.0.0/8], send: v2}"),
          [&] { ProxyProtocolKeys(key, listener); });
  key.Map("limits", "Who may connect, and how many.", MapOrOff("{connections: 10000}"),
          [&] { LimitKeys(key, listener.limits); });

  key.Apply(protocol.check_listener, listener);
  key.Apply(SettleKeepalive, listener);
  key.Apply(SettleHeartbeat, listener);
  key.Apply(CheckGoodbye, listener);
  key.Apply(CheckIdentity, listener, protocols);
  key.Apply(SettleDial, listener);
}

}  // namespace idlegate::config
