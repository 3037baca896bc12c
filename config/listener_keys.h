// A listener's part of the table of keys. key.h says how to read a row.
#pragma once

#include "config/key.h"
#include "config/listener.h"
#include "config/presets.h"

namespace idlegate::config {

void LengthKeys(auto& key, LengthConfig& length) {
  key("offset", length.offset, Count(0, HeartbeatConfig::kMaxFrame - 8),
      "Bytes before the length field.");
  key("size", length.size, kLengthSize, "Bytes in the length field, or varint.");
  key("endian", length.big_endian, Either("big", "little", "big"),
      "Byte order of the length field.");
  key("adjust", length.adjust, Integer(-65535, 65535), "Added to the field's value.");
  key("magic", length.magic, kByteString, "Bytes that start every frame.");
  key.Apply(SettleMagic, length);
}

void WebSocketKeys(auto& key, ListenerConfig& listener) {
  WebSocketConfig& websocket = listener.websocket;
  key("origins", websocket.origins, Optional(ListOf(kOrigin)),
      "Origins that may connect, such as https://example.com or file://, or *.");
  key("forwarded_from", websocket.forwarded_from, OrOff(ListOf(kNetwork)),
      "HTTP load balancers whose forwarding headers are believed.");
  key("health_path", websocket.health_path, OrOff(kUrlPath, ""),
      "A path that answers as /readyz does.");
  key.Derived("reserved_headers", websocket.reserved_headers);
  key("http", websocket.relays_http, Either("off", "relay", "relay"),
      "Whether requests that are not upgrades are passed to the upstream.",
      {.lacks_upstream = !listener.relayed(),
       .no_use = NoUseUnless(listener.protocol->relays_http, *listener.protocol)});
  key("http_paths", websocket.http_paths, kRegex, "Only those whose path matches this regex.",
      {.no_use = websocket.relays_http ? "" : "has no use without http: relay",
       .decided_by = "http"});
}

// The maps that belong to one protocol each, and have its name.
void ProtocolMaps(auto& key, ListenerConfig& listener) {
  const auto map = [&](std::string_view name, auto help, auto example, const auto& rows) {
    const ProtocolDescription& protocol = *listener.protocol;
    const bool applies = protocol.name == name || &protocol == &kUnknownProtocol ||
                         (protocol.opens_with_http && name == "websocket");
    key.Map(name, help, {.example = example, .no_use = NoUseUnless(applies, protocol)}, rows);
  };
  map("line", "Framing for protocol: line.", "{delimiter: \"#\"}", [&] {
    key("delimiter", listener.line_delimiter, kSeparator,
        "1 to 8 bytes. The default is LF or CRLF.");
    key("start", listener.line_starts, ListOf(kByteString, 1),
        "Bytes that start every frame, or a list of such starts.");
  });
  map("length", "Framing for protocol: length. A frame is offset + size + value + adjust bytes.",
      "{offset: 0, size: 4}", [&] { LengthKeys(key, listener.length); });
  map("websocket", "Settings for protocol: websocket.", "{origins: [https://example.com]}",
      [&] { WebSocketKeys(key, listener); });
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
  key("match", heartbeat.match, Word<Match>(), "How a frame is compared with ping and pong.",
      {.no_use = no_use});
  key("ping", heartbeat.ping, Optional(FrameKind(heartbeat.match)), "The ping. PING on line.",
      {.no_use = no_use});
  key("pong", heartbeat.pong, OrOff(Optional(kBytePattern), heartbeat.pong_off ? "off" : ""),
      "The answer to a ping, or off for none. PONG on line.", {.no_use = no_use});
  key.Derived("pong_off", heartbeat.pong_off);
  key("rules", heartbeat.rules, ListOf(RuleKind()),
      "More heartbeats, each with its own ping, pong, match and from.",
      {.no_use = no_use, .shown = !heartbeat.rules.empty() || !listener.preset.empty()});
  key("between_frames", heartbeat.between_frames, ListOf(kByteString),
      "Bytes that are a heartbeat where a frame would start.",
      {.no_use = no_use, .shown = !heartbeat.between_frames.empty() || !listener.preset.empty()});
  key("forward", heartbeat.forward, kBool, "Pass heartbeats end to end, and only watch them.",
      {.lacks_upstream = !listener.relayed(),
       .no_use = NoUseUnless(protocol.takes_heartbeats || protocol.has_own_heartbeats, protocol)});
  OptionalMap(key, "negotiated", heartbeat.negotiated,
              "A message of the upstream that sets the session's heartbeat deadline.",
              {.example = "{regex: 'interval=(\\d+)', unit: 2s}",
               .shorthand = MapOptions::Or::kOff,
               .lacks_upstream = !listener.relayed(),
               .no_use = NoUseUnless(protocol.takes_negotiated, protocol)},
              [&](NegotiatedConfig& negotiated) {
                key("regex", negotiated.regex, kRegex, "The deadline is the sum of its groups.",
                    {.required = "a regex whose groups are numbers"});
                key("unit", negotiated.unit, kFiniteTimeout, "What each 1 of that sum stands for.");
              });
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
  key("request", timeouts.request, kTimeout, "A plain HTTP request or its response stands still.",
      {.lacks_upstream = !listener.relayed(), .shown = listener.websocket.relays_http});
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
  key("regex", identity.regex, kRegex, "Its first group is the identity.",
      only_if(in_frame || from == kPath));
  key("skip", identity.skip, kRegex, "Frames that match this may come before the first.",
      only_if(in_frame));
  key("must_match", identity.must_match, Word<MustMatch>(),
      "The name in an MQTT CONNECT that must be the certificate's.", only_if(from == kCertificate));
  key("duplicates", identity.duplicates, Word<Duplicates>(),
      "What a second session of one identity does.", only_if(is_on));
  key("offline_grace", identity.offline_grace, kDelay,
      "How long an identity stays online after its last session.", only_if(is_on));
  key("namespace", identity.name_space, kNamespace, "Put in front of every identity.",
      only_if(is_on));
  key("send_header", identity.send_header, kText,
      "The header that tells the upstream the identity.", only_if(is_on));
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

void AlpnKey(auto& key, std::vector<std::string>& names, bool derived = false) {
  key("alpn", names, OrOff(ListOf(kAlpnName), "[]"),
      "Protocol names for ALPN, in order of preference.",
      {.remark = derived ? "from the routes" : ""});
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
  AlpnKey(key, tls.alpn, tls.alpn_is_derived);
  key.Derived("alpn_is_derived", tls.alpn_is_derived);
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

// What a route has besides a listener's keys.
void RouteKeys(auto& key, ListenerConfig& route) {
  key("name", route.route, TextUpTo(256), "The name in events, logs and metrics.",
      {.required = "what events and metrics call this route"});
  key("host", route.match.hosts, ListOf(kRouteHost, 1),
      "The name in SNI or Host, or a list. *.example.com is every name under it.");
  key("alpn", route.match.alpn, kAlpnName, "The protocol name that TLS agreed.");
  key("path", route.match.path, kRoutePath, "The first segments of the request's path.");
}

// `protocols` are those that `protocol` may name.
void ListenerKeys(auto& key, ListenerConfig& listener, ProtocolList protocols) {
  key("name", listener.name, TextUpTo(256),
      "The name in events, logs and metrics. The default is the address.");
  key("listen", listener.listen, kListenAddress, "host:port to bind. Port 0 picks a free one.",
      {.required = "such as 127.0.0.1:7000"});
  key.Derived("routed", listener.routed);
  key.Derived("route", listener.route);
  key.Derived("route_hosts", listener.match.hosts);
  key.Derived("route_alpn", listener.match.alpn);
  key.Derived("route_path", listener.match.path);
  key("preset", listener.preset, PresetKind(), "Fills in the keys for a named protocol.");
  key("protocol", listener.protocol, ProtocolAmong(protocols), "How the stream is cut into frames.",
      {.required = "give a preset, or one of " + ProtocolNames(protocols), .decided_by = "preset"});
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
  key("stray_bytes", listener.passes_stray_bytes, Either("refuse", "pass", "pass"),
      "What bytes do that start no frame: close the client, or pass as a sign of life.",
      {.no_use = NoUseUnless(protocol.takes_stray_bytes, protocol)});
  key("whole_frames", listener.whole_frames, kBool,
      "Events and sent messages are whole frames, with their header or delimiter.",
      {.no_use = NoUseUnless(protocol.takes_whole_frames, protocol)});
  key("batch_data", listener.batch_data, kBool,
      "Data may gather for batch_delay, as heartbeats do.");
  key.Map("heartbeat",
          "What a heartbeat looks like, and when the gateway sends one. With off, every line is "
          "data.",
          {.example = "{interval: 10s}; the deadline is timeouts: {heartbeat: 30s}",
           .shorthand = MapOptions::Or::kOff,
           .shown_off = !protocol.default_ping.empty() && !listener.heartbeat.ping &&
                        !listener.heartbeat.has_rules()},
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
  key.Apply(SettleIdentity, listener, protocols);
  key.Apply(SettleDial, listener);
}

}  // namespace idlegate::config
