// Writes the effective settings as YAML that the parser reads back to the same settings.
#include <fmt/core.h>

#include <cmath>
#include <functional>

#include "config/addresses.h"
#include "config/duration.h"
#include "config/load.h"
#include "config/names.h"
#include "config/notation.h"
#include "config/text.h"

namespace idlegate {
namespace {

using enum ProtocolKind;

constexpr std::string_view kMasked = "\"***\"";

std::string Text(std::string text) {
  for (size_t at = 0; (at = text.find("${", at)) != std::string::npos; at += 3)
    text.insert(at, "$");
  const bool plain =
      config::IsWord(text, "_./-") && text[0] != '-' && config::Lower(text) != "null";
  return plain ? text : config::Escaped(text);
}

std::string Pattern(const BytePattern& pattern) {
  std::string hex;
  const std::string& bytes = pattern.bytes;
  bool is_text = !config::IsOff(bytes) && !config::SpellsBytes(bytes) &&
                 !config::NamesBytes(bytes) && config::FindEscape(bytes).empty();
  for (size_t i = 0; i < pattern.bytes.size(); ++i) {
    const auto byte = static_cast<unsigned char>(pattern.bytes[i]);
    is_text = is_text && byte >= ' ' && byte <= '~';
    hex += pattern.any[i] ? " ??" : fmt::format(" {:02X}", byte);
  }
  return is_text ? Text(pattern.bytes) : fmt::format("{{hex: \"{}\"}}", hex.substr(1));
}

std::string Bytes(const std::string& bytes) {
  return Pattern({bytes, std::vector<bool>(bytes.size())});
}

std::string Size(size_t size) {
  for (const auto* unit : {"B", "KiB", "MiB"}) {
    if (size % 1024 != 0) return fmt::format("{}{}", size, unit);
    size /= 1024;
  }
  return fmt::format("{}GiB", size);
}

std::string Rate(double per_second) {
  const bool whole = per_second == std::floor(per_second);
  return whole ? fmt::format("{}/s", per_second) : fmt::format("{:.12g}/m", per_second * 60);
}

template <typename T, typename Format>
std::string List(const std::vector<T>& items, Format format) {
  std::string text;
  for (const T& item : items) text += (text.empty() ? "" : ", ") + Text(format(item));
  return "[" + text + "]";
}

std::string Networks(const std::vector<Cidr>& networks) {
  return networks.empty() ? "off" : List(networks, config::FormatCidr);
}

std::string Count(const std::optional<size_t>& count, const char* unset = "off") {
  return count ? std::to_string(*count) : unset;
}

// The lines of one map, at one depth.
class Block {
 public:
  explicit Block(std::string& out, std::string indent = "")
      : out_(out), indent_(std::move(indent)) {}

  // `value` is already YAML.
  void Put(std::string_view key, std::string_view value) const {
    out_ += fmt::format("{}{}: {}\n", indent_, key, value);
  }
  void Put(std::string_view key, Duration value) const { Put(key, FormatDuration(value)); }
  void PutBool(std::string_view key, bool value) const { Put(key, value ? "true" : "false"); }
  void PutIfSet(std::string_view key, const std::string& text) const {
    if (!text.empty()) Put(key, Text(text));
  }

  [[nodiscard]] Block Enter(std::string_view key) const {
    out_ += fmt::format("{}{}:\n", indent_, key);
    return Block(out_, indent_ + "  ");
  }

  // Writes off and returns nothing, unless `on`.
  [[nodiscard]] std::optional<Block> EnterIf(bool on, std::string_view key) const {
    if (on) return Enter(key);
    Put(key, "off");
    return std::nullopt;
  }

 private:
  std::string& out_;
  std::string indent_;
};

void PutFraming(const Block& parent, const ListenerConfig& listener) {
  if (!listener.line_delimiter.empty()) {
    parent.Enter("line").Put("delimiter", Bytes(listener.line_delimiter));
  }
  if (listener.protocol == kLength) {
    const Block block = parent.Enter("length");
    block.Put("offset", std::to_string(listener.length.offset));
    block.Put("size", std::to_string(listener.length.size));
    block.Put("endian", listener.length.big_endian ? "big" : "little");
    block.Put("adjust", std::to_string(listener.length.adjust));
  }
  if (listener.protocol == kWebSocket) {
    const WebSocketConfig& websocket = listener.websocket;
    const Block block = parent.Enter("websocket");
    if (websocket.origins) block.Put("origins", List(*websocket.origins, std::identity()));
    block.Put("forwarded_from", Networks(websocket.forwarded_from));
    block.PutIfSet("health_path", websocket.health_path);
  }
}

void PutHeartbeat(const Block& parent, const ListenerConfig& listener) {
  if (listener.protocol == kRaw) return;
  const HeartbeatConfig& heartbeat = listener.heartbeat;
  if (listener.protocol == kLine && !heartbeat.ping) {
    parent.Put("heartbeat", "off");
    return;
  }
  const Block block = parent.Enter("heartbeat");
  if (listener.relayed()) block.Put("upstream_interval", heartbeat.upstream_interval);
  if (listener.protocol == kMqtt) return;
  block.Put("interval", heartbeat.interval);
  if (heartbeat.ping) block.Put("ping", Pattern(*heartbeat.ping));
  if (heartbeat.pong) block.Put("pong", Pattern(*heartbeat.pong));
  if (heartbeat.pong_off) block.Put("pong", "off");
  block.Put("match", ConfigName(heartbeat.match));
  if (listener.relayed()) block.PutBool("forward", heartbeat.forward);
}

void PutTimeouts(const Block& parent, const ListenerConfig& listener) {
  const Timeouts& timeouts = listener.timeouts;
  const Block block = parent.Enter("timeouts");
  for (const auto& [key, field] : kOverridableTimeouts) {
    if (field != &Timeouts::upstream || listener.relayed()) block.Put(key, timeouts.*field);
  }
  block.Put("lifetime_jitter", fmt::format("{:.7g}%", timeouts.lifetime_jitter * 100));
  block.Put("handshake", timeouts.handshake);
  if (listener.relayed()) block.Put("connect", timeouts.connect);

  // The default for clients with a heartbeat deadline has no spelling of its own.
  if (listener.client_keepalive == listener.upstream_keepalive) {
    parent.Put("tcp_keepalive", listener.client_keepalive);
  } else if (listener.relayed()) {
    parent.Put("# tcp_keepalive", FormatDuration(listener.upstream_keepalive) + ", upstream only");
  }
}

void PutIdentity(const Block& parent, const IdentityConfig& identity) {
  const auto block = parent.EnterIf(identity.from != IdentitySource::kOff, "identity");
  if (!block) return;
  block->Put("from", ConfigName(identity.from));
  block->PutBool("trust_client", identity.trust_client);
  block->PutIfSet("name", identity.name);
  if (!identity.prefix.empty()) block->Put("prefix", Bytes(identity.prefix));
  if (!identity.separator.empty()) {
    block->Put("separator", Bytes(identity.separator));
    block->Put("field", std::to_string(identity.field + 1));
  }
  if (identity.size != 0) {
    block->Put("offset", std::to_string(identity.offset));
    block->Put("size", std::to_string(identity.size));
    block->Put("encoding", ConfigName(identity.encoding));
  }
  block->Put("duplicates", ConfigName(identity.duplicates));
  block->Put("offline_grace", identity.offline_grace);
  block->PutIfSet("namespace", identity.name_space);
}

template <typename Tls>
void PutKeyPairAndAlpn(const Block& block, const Tls& tls) {
  block.PutIfSet("certificate", tls.certificate);
  block.PutIfSet("key", tls.key);
  block.Put("alpn", List(tls.alpn, std::identity()));
}

void PutClientTls(const Block& parent, const ClientTlsConfig& tls) {
  if (tls == ClientTlsConfig{}) return;
  const Block block = parent.Enter("tls");
  block.PutIfSet("ca", tls.ca);
  block.PutIfSet("certificate", tls.certificate);
  block.PutIfSet("key", tls.key);
}

void PutSecurity(const Block& parent, const ListenerConfig& listener) {
  if (const auto block = parent.EnterIf(listener.auth.has_value(), "auth")) {
    block->Put("url", Text(MaskUrl(listener.auth->url)));
    block->Put("timeout", listener.auth->timeout);
    PutClientTls(*block, listener.auth->tls);
  }
  if (const auto block = parent.EnterIf(listener.tls.has_value(), "tls")) {
    PutKeyPairAndAlpn(*block, *listener.tls);
    block->PutIfSet("client_ca", listener.tls->client_ca);
  }
  if (!listener.relayed()) return;
  if (const auto block = parent.EnterIf(listener.upstream_tls.has_value(), "upstream_tls")) {
    block->PutBool("verify", listener.upstream_tls->verify);
    block->PutIfSet("ca", listener.upstream_tls->ca);
    block->PutIfSet("server_name", listener.upstream_tls->server_name);
    PutKeyPairAndAlpn(*block, *listener.upstream_tls);
  }
}

void PutLimits(const Block& block, const LimitsConfig& limits) {
  block.Put("connections", Count(limits.connections));
  block.Put("per_address", Count(limits.per_address));
  block.Put("accept_rate", limits.accept_rate ? Rate(*limits.accept_rate) : "off");
  block.Put("max_message", Size(limits.max_message));
  block.Put("allow", Networks(limits.allow));
  block.Put("deny", Networks(limits.deny));
}

void PutListener(const Block& block, const ListenerConfig& listener) {
  block.Put("listen", Text(FormatHostPort(listener.listen)));
  block.Put("protocol", ConfigName(listener.protocol));
  if (listener.relayed()) {
    block.Put("upstream", List(listener.upstreams, FormatHostPort));
    block.Put("balance", ConfigName(listener.balance));
    block.Put("dial", ConfigName(listener.dial));
  } else {
    block.Put("messages", ConfigName(listener.messages));
  }
  PutFraming(block, listener);
  PutHeartbeat(block, listener);
  if (listener.protocol != kRaw && listener.protocol != kMqtt) {
    block.Put("goodbye", listener.goodbye ? Bytes(*listener.goodbye) : "off");
  }
  PutTimeouts(block, listener);
  PutIdentity(block, listener.identity);
  PutSecurity(block, listener);
  const Block proxy = block.Enter("proxy_protocol");
  proxy.Put("accept_from", Networks(listener.proxy_protocol.accept_from));
  if (listener.relayed()) proxy.Put("send", ConfigName(listener.proxy_protocol.send));
  PutLimits(block.Enter("limits"), listener.limits);
}

std::string Types(EventTypes types) {
  if (types == EventTypes{}) return "all";
  std::vector<std::string> names;
  for (size_t index = 0; index < kEnumNames<EventType>.size(); ++index) {
    const auto type = static_cast<EventType>(index);
    if (types.Has(type)) names.emplace_back(ConfigName(type));
  }
  return List(names, std::identity());
}

void PutEvents(const Block& parent, const EventsConfig& events) {
  if (const auto block = parent.EnterIf(events.to_stdout, "stdout")) {
    block->Put("types", Types(events.stdout_types));
  }
  parent.Put("max_size", Size(events.max_size));
  parent.Put("history", std::to_string(events.history));
  if (const auto block = parent.EnterIf(events.webhook.has_value(), "webhook")) {
    block->Put("url", Text(MaskUrl(events.webhook->url)));
    if (!events.webhook->secret.empty()) block->Put("secret", kMasked);
    block->Put("types", Types(events.webhook->types));
    PutClientTls(*block, events.webhook->tls);
  }
  if (const auto block = parent.EnterIf(events.redis.has_value(), "redis")) {
    block->Put("url", Text(MaskUrl(events.redis->url)));
    block->Put("prefix", Text(events.redis->prefix));
    block->Put("max_size", Size(events.redis->max_size));
    PutClientTls(*block, events.redis->tls);
  }
}

}  // namespace

std::string DescribeConfig(const Config& config) {
  std::string out;
  const Block root(out);
  root.Put("workers", Count(config.workers, "auto"));
  root.Put("batch_delay", config.batch_delay);
  root.Put("drain_delay", config.drain_delay);
  root.Put("drain", config.drain);
  root.Put("max_buffered", Size(config.max_buffered));
  root.PutIfSet("node", config.node);
  root.Put("state", config.state.empty() ? "off" : Text(config.state));
  root.Put("handoff", config.handoff.empty() ? "off" : Text(config.handoff));
  root.Put("handoff_drain", config.handoff_drain);
  const Block log = root.Enter("log");
  log.Put("level", ConfigName(config.log.level));
  log.Put("format", config.log.json ? "json" : "text");
  if (const auto admin = root.EnterIf(config.admin.has_value(), "admin")) {
    admin->Put("listen", Text(FormatHostPort(config.admin->listen)));
    if (!config.admin->token.empty()) admin->Put("token", kMasked);
    if (!config.admin->send_token.empty()) admin->Put("send_token", kMasked);
  }
  PutEvents(root.Enter("events"), config.events);
  const Block listeners = root.Enter("listeners");
  for (const auto& listener : config.listeners) {
    listeners.Put("- name", Text(listener->name));
    PutListener(Block(out, "    "), *listener);
  }
  return out;
}

}  // namespace idlegate
