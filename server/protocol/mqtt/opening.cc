#include "server/protocol/mqtt/opening.h"

#include "server/net/bytes.h"
#include "server/protocol/framing.h"

namespace idlegate::mqtt {
namespace {

// The largest CONNECT, CONNACK or AUTH that the opening exchange holds in memory.
constexpr size_t kMaxOpeningPacket = size_t{256} << 10;

// Section 3.14.2.1 of version 5.
uint8_t DisconnectCode(CloseReason reason) {
  using enum CloseReason;
  switch (reason) {
    case kProtocolError:
      return 0x81;  // Malformed Packet.
    case kDenied:
      return 0x87;  // Not authorized.
    case kShed:
    case kOverloaded:
      return 0x89;  // Server busy.
    case kShutdown:
    case kUpstreamDrained:
      return 0x8B;  // Server shutting down.
    case kHeartbeatTimeout:
      return 0x8D;  // Keep Alive timeout.
    case kReplaced:
      return 0x8E;  // Session taken over.
    case kKicked:
    case kIdleTimeout:
      return 0x98;  // Administrative action.
    case kLifetime:
      return 0xA0;  // Maximum connect time.
    default:
      return 0x80;  // Unspecified error.
  }
}

// A packet of the opening exchange, which is read whole.
struct OpeningPacket {
  explicit OpeningPacket(std::string_view input) : header(MqttHeader::Read(input)) {
    if (header.status == MqttHeader::Status::kDone &&
        input.size() >= header.size + header.remaining) {
      bytes = input.substr(0, header.size + header.remaining);
    }
  }

  [[nodiscard]] bool too_large() const {
    return header.status == MqttHeader::Status::kMalformed || header.remaining > kMaxOpeningPacket;
  }
  [[nodiscard]] std::string_view body() const { return bytes.substr(header.size); }

  MqttHeader header;
  std::string_view bytes;  // Empty until all have come.
};

Opening Accept(const ListenerConfig& config, const MqttConnect& connect, std::string_view packet) {
  Opening opening{.status = Opening::Status::kAccepted,
                  .size = packet.size(),
                  .to_upstream = std::string(packet)};
  if (config.identity.from == IdentitySource::kClientId) opening.identity = connect.client_id;
  if (const MustMatch field = config.identity.must_match; field != MustMatch::kOff) {
    opening.claimed_name =
        field == MustMatch::kClientId ? connect.client_id : connect.username.value_or("");
  }
  if (config.auth) {
    opening.frame = packet;
    opening.fields.emplace_back("client_id", connect.client_id);
    if (connect.username) opening.fields.emplace_back("username", *connect.username);
    if (connect.password) opening.fields.emplace_back("password", *connect.password);
  }
  return opening;
}

}  // namespace

Duration Terms::HeartbeatTimeout(Duration configured) const {
  const uint32_t seconds = keep_alive[Side::kClient];
  return seconds == 0 ? configured : seconds * std::chrono::milliseconds(1500);
}

// The broker holds the session to the keep-alive that it agreed, even after a reload has
// lengthened the interval or turned it off.
Duration Terms::UpstreamInterval(Duration configured) const {
  const uint16_t seconds = keep_alive[Side::kUpstream];
  if (seconds == 0 || (configured == kOff && !replaced_keep_alive)) return configured;
  return std::min<Duration>(configured, std::chrono::seconds(seconds));
}

Protocol::Traits TraitsFor(const ListenerConfig& config) {
  return {.greets = true,
          .awaits_answer = true,
          .forwards_heartbeats = config.heartbeat.upstream_interval == kOff,
          .pings_upstream = true,
          .upstream_replaces = true};
}

Opening ReadConnect(const ListenerConfig& config, Terms& terms, std::string_view input) {
  if (input.empty()) return {};
  const OpeningPacket packet(input);
  if (packet.header.type != MqttType::kConnect) return Malformed("MQTT must start with CONNECT");
  if (packet.too_large()) return Malformed("the CONNECT is over 256 KiB");
  if (packet.bytes.empty()) return {};
  const std::optional<MqttConnect> connect = MqttConnect::Parse(packet.body());
  if (!connect || (packet.header.flags != 0 && connect->version != MqttVersion::k31)) {
    return Malformed("the CONNECT is malformed");
  }
  if (connect->version == MqttVersion::kUnknown) {
    Opening refusal = Malformed("the MQTT version is not 3.1, 3.1.1 or 5");
    AppendPacket(MqttType::kConnack, {0, 0x01}, refusal.to_client);
    return refusal;
  }
  terms.version = connect->version;
  terms.keep_alive.fill(static_cast<uint16_t>(ReadBigEndian(connect->keep_alive)));
  Opening opening = Accept(config, *connect, packet.bytes);
  if (const Duration interval = config.heartbeat.upstream_interval; interval != kOff) {
    terms.replaced_keep_alive = true;
    terms.keep_alive[Side::kUpstream] = static_cast<uint16_t>(std::clamp<int64_t>(
        std::chrono::ceil<std::chrono::seconds>(interval).count(), 1, UINT16_MAX));
    std::string field;
    AppendBigEndian(terms.keep_alive[Side::kUpstream], 2, field);
    opening.to_upstream.replace(connect->keep_alive.data() - input.data(), field.size(), field);
  }
  return opening;
}

Opening ReadConnack(const ListenerConfig& config, Terms& terms, std::string_view input) {
  if (input.empty()) return {};
  const OpeningPacket packet(input);
  const bool is_auth = packet.header.type == MqttType::kAuth && terms.version == MqttVersion::k5;
  if (packet.header.type != MqttType::kConnack && !is_auth) {
    return Malformed("the broker did not answer with CONNACK");
  }
  if (packet.too_large()) return Malformed("the broker's answer is over 256 KiB");
  if (packet.bytes.empty()) return {};
  if (is_auth)
    return {.status = Opening::Status::kPass,
            .size = packet.bytes.size(),
            .to_client = std::string(packet.bytes)};
  const std::optional<MqttConnack> connack = MqttConnack::Parse(packet.body(), terms.version);
  if (!connack) return Malformed("the broker's CONNACK is malformed");

  Opening opening{.status = Opening::Status::kAccepted,
                  .size = packet.bytes.size(),
                  .to_client = std::string(packet.bytes)};
  if (!connack->accepted) {
    opening.status = Opening::Status::kRefused;
    opening.reason = CloseReason::kDenied;
    opening.cause = "the broker refused the client";
    // Version 5 also has "Server busy".
    const auto code = static_cast<uint8_t>(connack->flags_and_code[1]);
    if (code == 0x03 || code == 0x88 || code == 0x89)
      opening.backend_fault = "it answered that it is unavailable";
    return opening;
  }
  if (config.identity.from == IdentitySource::kClientId) {
    opening.identity = connack->assigned_id;
  }
  if (connack->keep_alive) {
    const auto seconds = static_cast<uint16_t>(ReadBigEndian(*connack->keep_alive));
    terms.keep_alive[Side::kUpstream] = seconds;
    if (terms.replaced_keep_alive) {
      // The broker is overriding the gateway's keep-alive, so the client must keep its own.
      opening.to_client = connack->WithoutKeepAlive();
    } else {
      terms.keep_alive[Side::kClient] = seconds;
    }
  }
  return opening;
}

void AppendPacket(MqttType type, std::initializer_list<uint8_t> body, std::string& out) {
  out += static_cast<char>(static_cast<int>(type) << 4);
  out += static_cast<char>(body.size());
  out.append(body.begin(), body.end());
}

// The codes are "Not authorized" for a denial, and otherwise "Server unavailable".
std::string Refusal(MqttVersion version, CloseReason reason, const Rejection& rejection) {
  const bool denied =
      reason == CloseReason::kDenied && rejection.kind != Rejection::Kind::kHookFailed;
  std::string packet;
  if (version == MqttVersion::k5) {
    AppendPacket(MqttType::kConnack, {0, static_cast<uint8_t>(denied ? 0x87 : 0x88), 0}, packet);
  } else {
    AppendPacket(MqttType::kConnack, {0, static_cast<uint8_t>(denied ? 0x05 : 0x03)}, packet);
  }
  return packet;
}

std::string Disconnect(MqttVersion version, CloseReason reason) {
  std::string packet;
  if (version == MqttVersion::k5)
    AppendPacket(MqttType::kDisconnect, {DisconnectCode(reason)}, packet);
  return packet;
}

}  // namespace idlegate::mqtt
