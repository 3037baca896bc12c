// The settings that a moved session keeps running under.
#include "server/handoff/fields.h"

namespace idlegate::handoff {

void Fields(Archive& archive, HostPort& where) { archive(where.host, where.port); }

void Fields(Archive& archive, Cidr& cidr) {
  archive.Raw(cidr.network);
  cidr.prefix_bits = static_cast<int>(archive.Number(cidr.prefix_bits, 128));
}

void Fields(Archive& archive, BytePattern& pattern) {
  archive(pattern.bytes);
  pattern.any.resize(pattern.bytes.size());
  for (auto&& any : pattern.any) any = archive.Flag(any);
}

void Fields(Archive& archive, HeartbeatConfig& heartbeat) {
  using enum Match;
  archive.Choice(heartbeat.match, {kExact, kPrefix, kPattern});
  archive(heartbeat.interval, heartbeat.interval_is_derived, heartbeat.ping, heartbeat.pong,
          heartbeat.pong_off, heartbeat.forward, heartbeat.upstream_interval);
}

void Fields(Archive& archive, Timeouts& timeouts) {
  archive(timeouts.heartbeat, timeouts.idle, timeouts.client_idle, timeouts.lifetime,
          timeouts.lifetime_jitter, timeouts.handshake, timeouts.connect, timeouts.upstream,
          timeouts.write, timeouts.half_close, timeouts.linger);
}

void Fields(Archive& archive, LengthConfig& length) {
  length.offset = archive.Number(length.offset, 248);
  length.size = archive.Number(length.size, 8);
  archive(length.big_endian, length.adjust);
}

void Fields(Archive& archive, WebSocketConfig& websocket) {
  archive(websocket.origins, websocket.forwarded_from, websocket.health_path);
}

void Fields(Archive& archive, IdentityConfig& identity) {
  using Source = IdentitySource;
  using Encoding = IdentityEncoding;
  archive.Choice(identity.from,
                 {Source::kOff, Source::kCertificate, Source::kClientId, Source::kResponseHeader,
                  Source::kAuth, Source::kQuery, Source::kHeader, Source::kFirstFrame});
  archive.Choice(identity.encoding, {Encoding::kText, Encoding::kHex, Encoding::kBcd});
  archive.Choice(identity.duplicates,
                 {Duplicates::kAllow, Duplicates::kReplace, Duplicates::kRefuse});
  archive(identity.trust_client, identity.name, identity.prefix, identity.separator, identity.field,
          identity.offset, identity.size, identity.offline_grace, identity.name_space);
}

void Fields(Archive& archive, AuthConfig& auth) { archive(auth.url, auth.timeout); }

void Fields(Archive& archive, ProxyProtocolConfig& proxy) {
  archive.Choice(proxy.send, {ProxyVersion::kOff, ProxyVersion::kV1, ProxyVersion::kV2});
  archive(proxy.accept_from);
}

void Fields(Archive& archive, LimitsConfig& limits) {
  archive(limits.connections, limits.per_address, limits.accept_rate, limits.max_message,
          limits.allow, limits.deny);
}

void Fields(Archive& archive, ListenerConfig& listener) {
  using enum ProtocolKind;
  using enum Messages;
  archive.Choice(listener.protocol, {kRaw, kLine, kLength, kWebSocket, kMqtt});
  archive.Choice(listener.messages, {kRelay, kEvent, kEcho, kDiscard});
  archive.Choice(listener.balance, {Balance::kLeastConnections, Balance::kFirst, Balance::kHash});
  archive.Choice(listener.dial, {Dial::kFirstByte, Dial::kAccept});
  archive(listener.name, listener.listen, listener.upstreams, listener.heartbeat, listener.timeouts,
          listener.client_keepalive, listener.upstream_keepalive, listener.goodbye,
          listener.line_delimiter, listener.length, listener.websocket, listener.identity,
          listener.auth, listener.proxy_protocol, listener.limits);
}

void Fields(Archive& archive, std::shared_ptr<const ListenerConfig>& listener) {
  auto& known = archive.listeners;
  const size_t number =
      archive.Number(std::ranges::find(known, listener) - known.begin(), known.size());
  if (number == known.size()) {
    ListenerConfig copy = listener ? *listener : ListenerConfig{};
    archive(copy);
    if (archive.reading()) listener = std::make_shared<ListenerConfig>(std::move(copy));
    known.push_back(listener);
  } else if (archive.reading()) {
    listener = known[number];
  }
}

}  // namespace idlegate::handoff
