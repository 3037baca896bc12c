#include "config/listener.h"

#include <fmt/core.h>

#include <algorithm>

#include "config/addresses.h"
#include "config/load.h"
#include "config/text.h"
#include "config/values.h"

namespace idlegate::config {
namespace {

using namespace std::chrono_literals;
using enum ProtocolKind;

constexpr Duration kDefaultKeepalive = 60s;
constexpr Duration kMaxKeepalive = 32767s;  // The kernel's bound on TCP_KEEPIDLE.
constexpr int64_t kMaxConnections = 1'000'000'000;

std::string AsName(const Value& value) {
  std::string name = AsText(value);
  if (name.size() > 256) throw BadValue{"is longer than 256 bytes"};
  return name;
}

void ReadDestination(Section& section, ListenerConfig& listener) {
  listener.balance = listener.protocol == kMqtt ? Balance::kFirst : Balance::kLeastConnections;
  section.Read("upstream", listener.upstreams, AsListOf<AsUpstreamAddress>);
  if (section.Has("upstream")) {
    section.Refuse("messages", "a listener has either upstream or messages, not both");
  } else if (listener.protocol == kMqtt) {
    section.Report("upstream", "missing; mqtt needs a broker to relay to");
    section.Refuse("messages", NoUseWith(kMqtt));
  } else if (section.IsOn("messages")) {
    listener.messages = Messages::kDiscard;  // So that a bad value brings no further faults.
    section.Read("messages", listener.messages, AsEnum<Messages>);
  } else {
    section.Report("upstream", "missing; give a host:port, or messages: event, echo or discard");
  }
  if (!listener.relayed()) {
    for (const auto* key : {"balance", "dial", "upstream_tls"}) section.Refuse(key, kNeedsUpstream);
  }
  section.Read("balance", listener.balance, AsEnum<Balance>);
}

// Whether the auth hook gets the first frame also depends on this.
void ReadDial(Section& section, ListenerConfig& listener) {
  const IdentitySource from = listener.identity.from;
  const bool hashes_name =
      listener.balance == Balance::kHash && from == IdentitySource::kFirstFrame;
  const bool has_login =
      from == IdentitySource::kAuth ||
      (listener.auth && listener.messages == Messages::kEvent && from == IdentitySource::kOff);
  const bool at_once = listener.protocol == kRaw && !hashes_name && !has_login;
  listener.dial = at_once ? Dial::kAccept : Dial::kFirstByte;
  if (!section.Read("dial", listener.dial, AsEnum<Dial>) || listener.dial != Dial::kAccept) return;
  if (listener.protocol == kWebSocket || listener.protocol == kMqtt) {
    section.Report("dial",
                   "accept " + NoUseWith(listener.protocol) + ", whose client speaks first");
  } else if (hashes_name && !listener.auth) {
    section.Report("dial",
                   "accept picks the upstream before the first frame, so balance: hash "
                   "would never see the identity; write first_byte");
  }
}

void ReadTimeouts(Section& section, ListenerConfig& listener) {
  Timeouts& timeouts = listener.timeouts;
  if (listener.protocol == kWebSocket) timeouts.heartbeat = 60s;
  if (listener.protocol == kRaw) timeouts.half_close = kOff;
  if ((listener.protocol == kLine || listener.protocol == kLength) && !section.Has("heartbeat")) {
    section.Report("heartbeat", "missing; say how long a client may stay silent, such as 90s");
  }
  if (!listener.relayed()) {
    for (const auto* key : {"connect", "upstream"}) section.Refuse(key, kNeedsUpstream);
  }
  section.Read("heartbeat", timeouts.heartbeat, AsTimeout);
  const bool idle_is_set = section.Read("idle", timeouts.idle, AsTimeout);
  section.Read("client_idle", timeouts.client_idle, AsTimeout);
  section.Read("lifetime", timeouts.lifetime, AsTimeout);
  section.Read("lifetime_jitter", timeouts.lifetime_jitter, AsPercent);
  section.Read("handshake", timeouts.handshake, AsTimeout);
  section.Read("connect", timeouts.connect, AsTimeout);
  section.Read("upstream", timeouts.upstream, AsTimeout);
  timeouts.write_is_default = !section.Read("write", timeouts.write, AsTimeout);
  timeouts.idle_is_default = listener.protocol == kRaw && !idle_is_set;
  if (timeouts.idle_is_default) timeouts.idle = 10min;
  timeouts.LetDefaultIdleGiveWay();
  section.Read("half_close", timeouts.half_close, AsTimeout);
  section.Read("linger", timeouts.linger, AsFiniteTimeout);
}

void ReadKeepalive(Section& section, ListenerConfig& listener) {
  Duration keepalive = kDefaultKeepalive;
  const bool is_set = section.Read("tcp_keepalive", keepalive, AsTimeout);
  if (keepalive != kOff && (keepalive % 1s != 0s || keepalive > kMaxKeepalive)) {
    section.Report("tcp_keepalive", "the kernel takes whole seconds, from 1s to 32767s");
  }
  listener.upstream_keepalive = keepalive;
  // An MQTT client may ask for no keep-alive, so the listener's setting proves no deadline.
  if (is_set || listener.timeouts.heartbeat == kOff || listener.protocol == kMqtt) {
    listener.client_keepalive = keepalive;
  }
}

void ReadLine(Section& section, std::string& delimiter) {
  if (section.Read("delimiter", delimiter, AsSeparator) && delimiter.size() > 8) {
    section.Report("delimiter", "is longer than 8 bytes");
  }
}

void ReadLength(Section& section, LengthConfig& length) {
  section.Read("offset", length.offset, AsCount<0, HeartbeatConfig::kMaxFrame - 8>);
  section.Read("size", length.size, AsCount<1, 8>);
  section.Read("endian", length.big_endian,
               [](const Value& value) { return AsChoice(value, EnumWords("big", "little")) == 0; });
  section.Read("adjust", length.adjust,
               [](const Value& value) { return AsInteger(value, -65535, 65535); });
  if (LargestBody(length) < 0) {
    section.Report("adjust", "takes away more than the field can hold, so no frame is possible");
  }
}

void ReadWebSocket(Section& section, WebSocketConfig& websocket) {
  section.Read("origins", websocket.origins, AsAnyListOf<AsOrigin>);
  section.ReadUnlessOff("forwarded_from", websocket.forwarded_from, AsAnyListOf<AsCidr>);
  const std::string& path = websocket.health_path;
  if (section.ReadUnlessOff("health_path", websocket.health_path, AsText) &&
      (!path.starts_with('/') || path.find_first_of(" ?#") != std::string::npos)) {
    section.Report("health_path", "is not a path such as /healthz");
  }
}

void ReadFraming(Section& section, ListenerConfig& listener) {
  const auto enter = [&](ProtocolKind owner, std::string_view example, const auto& read) {
    if (MayBe(listener.protocol, owner)) {
      section.Enter(ConfigName(owner), example, read);
    } else {
      section.Refuse(ConfigName(owner), NoUseWith(listener.protocol));
    }
  };
  enter(kLine, "{delimiter: \"#\"}", [&](Section& s) { ReadLine(s, listener.line_delimiter); });
  enter(kLength, "{offset: 0, size: 4}", [&](Section& s) { ReadLength(s, listener.length); });
  enter(kWebSocket, "{origins: [https://example.com]}",
        [&](Section& s) { ReadWebSocket(s, listener.websocket); });
}

void ReadAuth(Section& section, AuthConfig& auth) {
  section.Require("url", auth.url, AsHttpUrl, "the hook that admits or denies each client");
  section.Read("timeout", auth.timeout, AsFiniteTimeout);
  ReadClientTls(section, auth.url, auth.tls);
}

void ReadClientCertificate(Section& section, std::string& certificate, std::string& key) {
  if (section.Has("certificate") || section.Has("key")) {
    section.Require("certificate", certificate, AsPath, "a key needs its certificate");
    section.Require("key", key, AsPath, "a certificate needs its key");
  }
}

std::string AsAlpn(const Value& value) {
  std::string name = AsText(value);
  if (name.size() > 255) throw BadValue{"is longer than 255 bytes"};
  if (name.find(',') != kNone) throw BadValue{"is not one name; a list is written [a, b]"};
  return name;
}

void ReadAlpn(Section& section, ProtocolKind protocol, std::vector<std::string>& names) {
  section.ReadUnlessOff("alpn", names, AsAnyListOf<AsAlpn>);
  if (protocol == kWebSocket && std::ranges::count(names, "h2") != 0) {
    section.Report("alpn", "h2 " + NoUseWith(protocol) + ", which is served over http/1.1");
  }
}

void ReadTls(Section& section, ProtocolKind protocol, TlsConfig& tls) {
  section.Require("certificate", tls.certificate, AsPath, "the path of a PEM certificate chain");
  section.Require("key", tls.key, AsPath, "the path of the certificate's PEM key");
  section.Read("client_ca", tls.client_ca, AsPath);
  ReadAlpn(section, protocol, tls.alpn);
}

void ReadUpstreamTls(Section& section, ProtocolKind protocol, UpstreamTlsConfig& tls) {
  section.Read("verify", tls.verify, AsBool);
  if (!tls.verify) section.Refuse("ca", "has no use with verify: false");
  section.Read("ca", tls.ca, AsPath);
  section.Read("server_name", tls.server_name, AsServerName);
  ReadClientCertificate(section, tls.certificate, tls.key);
  ReadAlpn(section, protocol, tls.alpn);
}

void ReadSecurity(Section& section, ListenerConfig& listener) {
  section.EnterIfOn("auth", "{url: https://example.com/admit}",
                    [&](Section& s) { ReadAuth(s, listener.auth.emplace()); });
  section.EnterIfOn("tls", "{certificate: chain.pem, key: key.pem}",
                    [&](Section& s) { ReadTls(s, listener.protocol, listener.tls.emplace()); });
  const auto upstream_tls = section.Find("upstream_tls");
  if (upstream_tls && upstream_tls->is_map()) {
    section.Enter("upstream_tls", "", [&](Section& s) {
      ReadUpstreamTls(s, listener.protocol, listener.upstream_tls.emplace());
    });
  } else if (bool on = false; section.Read("upstream_tls", on, AsBool) && on) {
    listener.upstream_tls.emplace();
  }
}

void ReadProxyProtocol(Section& section, ListenerConfig& listener) {
  if (!listener.relayed()) section.Refuse("send", kNeedsUpstream);
  section.ReadUnlessOff("accept_from", listener.proxy_protocol.accept_from, AsListOf<AsCidr>);
  section.Read("send", listener.proxy_protocol.send, AsEnum<ProxyVersion>);
}

void ReadLimits(Section& section, LimitsConfig& limits) {
  section.ReadUnlessOff("connections", limits.connections, AsCount<1, kMaxConnections>);
  section.ReadUnlessOff("per_address", limits.per_address, AsCount<1, kMaxConnections>);
  section.ReadUnlessOff("accept_rate", limits.accept_rate, AsRate);
  section.Read("max_message", limits.max_message, AsSize);
  section.ReadUnlessOff("allow", limits.allow, AsListOf<AsCidr>);
  section.ReadUnlessOff("deny", limits.deny, AsAnyListOf<AsCidr>);
  const auto is_denied = [&](const Cidr& network) {
    return std::ranges::any_of(limits.deny, [&](const Cidr& it) { return Contains(it, network); });
  };
  const auto denies = [&](std::string_view network) {
    return std::ranges::count(limits.deny, network, FormatCidr) != 0;
  };
  if (!limits.allow.empty() && std::ranges::all_of(limits.allow, is_denied)) {
    section.Report("deny",
                   "covers all of allow, so nobody could connect; allow by itself denies the rest");
  } else if (denies("::/0") && !denies("0.0.0.0/0")) {
    section.Report("deny", "::/0 covers IPv4 too; to admit only IPv4, write allow: 0.0.0.0/0");
  }
}

}  // namespace

int64_t LargestBody(const LengthConfig& length) {
  return (int64_t{1} << (8 * std::min<size_t>(length.size, 7))) - 1 + length.adjust;
}

std::string NoUseWith(ProtocolKind protocol) {
  return fmt::format("has no use with protocol: {}", ConfigName(protocol));
}

void ReadClientTls(Section& section, std::string_view url, ClientTlsConfig& tls) {
  section.EnterIfOn("tls", "{ca: ca.pem}", [&](Section& s) {
    s.Read("ca", tls.ca, AsPath);
    ReadClientCertificate(s, tls.certificate, tls.key);
  });
  if (tls != ClientTlsConfig{} && (url.starts_with("http:") || url.starts_with("redis:"))) {
    section.Report("tls", "has no use unless the url starts with https:// or rediss://");
  }
}

ListenerConfig ReadListener(Section& section) {
  ListenerConfig listener;
  section.Read("name", listener.name, AsName);
  if (section.Require("listen", listener.listen, AsListenAddress, "such as 127.0.0.1:7000") &&
      listener.name.empty()) {
    listener.name = FormatHostPort(listener.listen);
  }
  if (!section.Require("protocol", listener.protocol, AsEnum<ProtocolKind>,
                       "expected raw, line, length, websocket or mqtt")) {
    // The rest is still read, as by a protocol that has a use for every key.
    listener.protocol = kUnknownProtocol;
  }
  ReadDestination(section, listener);
  ReadFraming(section, listener);
  section.Enter("timeouts", "{heartbeat: 30s, idle: 10m}",
                [&](Section& s) { ReadTimeouts(s, listener); });
  ReadKeepalive(section, listener);
  ReadHeartbeatAndGoodbye(section, listener);
  ReadSecurity(section, listener);
  section.EnterIfOn("identity", "{from: certificate}",
                    [&](Section& s) { ReadIdentity(s, listener); });
  ReadDial(section, listener);
  section.EnterIfOn("proxy_protocol", "{accept_from: [10.0.0.0/8], send: v2}",
                    [&](Section& s) { ReadProxyProtocol(s, listener); });
  section.EnterIfOn("limits", "{connections: 10000}",
                    [&](Section& s) { ReadLimits(s, listener.limits); });
  section.Finish();
  return listener;
}

}  // namespace idlegate::config
