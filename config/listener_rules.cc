// The rules between a listener's keys. Those of `heartbeat` and `identity` have their own files.
#include <fmt/core.h>

#include <algorithm>

#include "config/addresses.h"
#include "config/load.h"
#include "config/text.h"

namespace idlegate::config {
namespace {

using namespace std::chrono_literals;

constexpr Duration kDefaultKeepalive = 60s;
constexpr Duration kMaxKeepalive = 32767s;  // The kernel's bound on TCP_KEEPIDLE.

std::vector<std::string_view> Names(ProtocolList protocols) {
  std::vector<std::string_view> names;
  for (const ProtocolDescription* protocol : protocols) names.push_back(protocol->name);
  return names;
}

}  // namespace

const ProtocolDescription kUnknownProtocol{.takes_heartbeats = true,
                                           .takes_upstream_interval = true,
                                           .takes_negotiated = true,
                                           .takes_stray_bytes = true,
                                           .takes_whole_frames = true,
                                           .takes_goodbye = true,
                                           .relays_http = true};

Kind<const ProtocolDescription*> ProtocolAmong(ProtocolList protocols) {
  const Kind<size_t> index = OneOf(Names(protocols));
  return {[=](const Value& value) { return protocols[index.read(value)]; },
          [](const ProtocolDescription* it) { return std::string(it->name); }, index.schema};
}

std::string ProtocolNames(ProtocolList protocols) { return Alternatives(Names(protocols)); }

std::string NoUseUnless(bool applies, const ProtocolDescription& protocol) {
  return applies ? "" : fmt::format("has no use with protocol: {}", protocol.name);
}

void SetListenerDefaults(const Section& section, ListenerConfig& listener) {
  if (listener.name.empty() && !section.IsFaulty("listen")) {
    listener.name = FormatHostPort(listener.listen);
  }
  listener.upstream_keepalive = kDefaultKeepalive;
  listener.protocol->set_defaults(listener);
}

void SettleDestination(const Section& section, ListenerConfig& listener) {
  const ProtocolDescription& protocol = *listener.protocol;
  if (section.Has("upstream")) {
    section.Refuse("messages", "a listener has either upstream or messages, not both");
    listener.messages = Messages::kRelay;
  } else if (!protocol.needs_upstream.empty()) {
    section.Report("upstream", fmt::format("missing; {} needs {} to relay to", protocol.name,
                                           protocol.needs_upstream));
    section.Refuse("messages", NoUseUnless(false, protocol));
    listener.messages = Messages::kRelay;
  } else if (!section.IsOn("messages")) {
    section.Report("upstream", "missing; give a host:port, or messages: event, echo or discard");
  } else if (section.IsFaulty("messages")) {
    listener.messages = Messages::kDiscard;  // So that a bad value brings no further faults.
  }
}

void SettleMagic(const Section& section, LengthConfig& length) {
  if (!section.Has("offset")) length.offset = length.magic.size();
  if (length.magic.size() > 16) {
    section.Report("magic", "is longer than 16 bytes");
  } else if (length.magic.size() > length.offset) {
    section.Report("offset", "counts from the frame's first byte, so it must cover the magic");
  }
}

void SettleTimeouts(const Section& section, ListenerConfig& listener) {
  if (listener.protocol->needs_heartbeat_timeout && !section.Has("heartbeat")) {
    section.Report("heartbeat", "missing; say how long a client may stay silent, such as 90s");
  }
  Timeouts& timeouts = listener.timeouts;
  timeouts.write_is_default = !section.Has("write");
  if (section.Has("idle")) timeouts.idle_is_default = false;
  const Duration half_close = timeouts.half_close;
  timeouts.LetDefaultIdleGiveWay();
  if (section.Has("half_close")) timeouts.half_close = half_close;
}

void SettleKeepalive(const Section& section, ListenerConfig& listener) {
  const Duration keepalive = listener.upstream_keepalive;
  if (keepalive != kOff && (keepalive % 1s != 0s || keepalive > kMaxKeepalive)) {
    section.Report("tcp_keepalive", "the kernel takes whole seconds, from 1s to 32767s");
  }
  const bool has_deadline =
      listener.timeouts.heartbeat != kOff && !listener.protocol->negotiates_heartbeat_timeout;
  if (section.Has("tcp_keepalive") || !has_deadline) listener.client_keepalive = keepalive;
}

// Whether the auth hook gets the first frame also depends on this.
void SettleDial(const Section& section, ListenerConfig& listener) {
  const IdentitySource from = listener.identity.from;
  const bool hashes_name =
      listener.balance == Balance::kHash && from == IdentitySource::kFirstFrame;
  const bool has_login =
      from == IdentitySource::kAuth ||
      (listener.auth && listener.messages == Messages::kEvent && from == IdentitySource::kOff);
  if (listener.protocol->upstream_speaks_first) return;
  if (!section.Has("dial") && (hashes_name || has_login)) listener.dial = Dial::kFirstByte;
  if (listener.dial != Dial::kAccept) return;
  if (listener.protocol->client_speaks_first) {
    section.Report("dial", fmt::format("accept {}, whose client speaks first",
                                       NoUseUnless(false, *listener.protocol)));
  } else if (hashes_name && !listener.auth) {
    section.Report("dial",
                   "accept picks the upstream before the first frame, so balance: hash "
                   "would never see the identity; write first_byte");
  }
}

void CheckHealth(const Section& section, const HealthConfig& health) {
  if (!health.path.empty() &&
      (!health.path.starts_with('/') || health.path.find_first_of(" #") != kNone)) {
    section.Report("path", "is not a path such as /healthz");
  }
}

void CheckReconnect(const Section& section, const ListenerConfig& listener) {
  const ProtocolDescription& protocol = *listener.protocol;
  if (!listener.reconnect || protocol.cannot_reconnect.empty()) return;
  section.Report("reconnect", fmt::format("cannot work with protocol: {}, since {}", protocol.name,
                                          protocol.cannot_reconnect));
}

void CheckLimits(const Section& section, const LimitsConfig& limits) {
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

}  // namespace idlegate::config
