// `mqtt`: versions 3.1, 3.1.1 and 5, in front of a broker.
#include "server/net/bytes.h"
#include "server/protocol/framing.h"
#include "server/protocol/mqtt/packet.h"
#include "server/protocol/state_members.h"

namespace idlegate::mqtt {
namespace {

// The largest CONNECT, CONNACK or AUTH that the opening exchange holds in memory.
constexpr size_t kMaxOpeningPacket = size_t{256} << 10;

enum class Stage : uint8_t { kConnecting, kConnected, kDisconnecting };

struct State {
  [[nodiscard]] bool disconnecting() const {
    return stage[Side::kClient] == Stage::kDisconnecting ||
           stage[Side::kUpstream] == Stage::kDisconnecting;
  }

  PerSide<uint32_t> remaining;   // Bytes to come of the current packet.
  PerSide<uint16_t> keep_alive;  // The seconds in force between that side and the gateway.
  PerSide<Stage> stage;
  MqttVersion version;
  bool replaced_keep_alive;  // The broker was given the gateway's keep-alive, not the client's.
};

void AppendPacket(MqttType type, std::initializer_list<uint8_t> body, std::string& out) {
  out += static_cast<char>(static_cast<int>(type) << 4);
  out += static_cast<char>(body.size());
  out.append(body.begin(), body.end());
}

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

class Mqtt final : public Protocol {
 public:
  explicit Mqtt(const SharedListenerConfig& config)
      : Protocol(config, {.greets = true,
                          .awaits_answer = true,
                          .forwards_heartbeats = config->heartbeat.upstream_interval == kOff,
                          .pings_upstream = true,
                          .upstream_replaces = true}) {}

  Piece Next(ProtocolState& opaque, Side from, std::span<char> input) const override {
    auto& state = opaque.Edit<State>();
    return JoinMessages(state, View(input),
                        [&](std::string_view rest) { return Step(state, from, rest); });
  }

  Opening ReadGreeting(ProtocolState& opaque, std::string_view input, const Address&,
                       bool) const override {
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
    auto& state = opaque.Edit<State>();
    state.version = connect->version;
    state.keep_alive.fill(static_cast<uint16_t>(ReadBigEndian(connect->keep_alive)));
    Opening opening = Accept(*connect, packet.bytes);
    if (const Duration interval = config().heartbeat.upstream_interval; interval != kOff) {
      state.replaced_keep_alive = true;
      state.keep_alive[Side::kUpstream] = static_cast<uint16_t>(std::clamp<int64_t>(
          std::chrono::ceil<std::chrono::seconds>(interval).count(), 1, UINT16_MAX));
      std::string field;
      AppendBigEndian(state.keep_alive[Side::kUpstream], 2, field);
      opening.to_upstream.replace(connect->keep_alive.data() - input.data(), field.size(), field);
    }
    return opening;
  }

  Opening ReadAnswer(ProtocolState& opaque, std::string_view input) const override {
    if (input.empty()) return {};
    auto& state = opaque.Edit<State>();
    const OpeningPacket packet(input);
    const bool is_auth = packet.header.type == MqttType::kAuth && state.version == MqttVersion::k5;
    if (packet.header.type != MqttType::kConnack && !is_auth) {
      return Malformed("the broker did not answer with CONNACK");
    }
    if (packet.too_large()) return Malformed("the broker's answer is over 256 KiB");
    if (packet.bytes.empty()) return {};
    if (is_auth)
      return {.status = Opening::Status::kPass,
              .size = packet.bytes.size(),
              .to_client = std::string(packet.bytes)};
    const std::optional<MqttConnack> connack = MqttConnack::Parse(packet.body(), state.version);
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
    std::ranges::replace(state.stage, Stage::kConnecting, Stage::kConnected);
    if (config().identity.from == IdentitySource::kClientId) {
      opening.identity = connack->assigned_id;
    }
    if (connack->keep_alive) {
      const auto seconds = static_cast<uint16_t>(ReadBigEndian(*connack->keep_alive));
      state.keep_alive[Side::kUpstream] = seconds;
      if (state.replaced_keep_alive) {
        // The broker is overriding the gateway's keep-alive, so the client must keep its own.
        opening.to_client = connack->WithoutKeepAlive();
      } else {
        state.keep_alive[Side::kClient] = seconds;
      }
    }
    return opening;
  }

  [[nodiscard]] bool TalksBeforeAnswer(const ProtocolState&) const override { return true; }

  void Refuse(const ProtocolState& state, CloseReason reason, const Rejection& rejection,
              std::string& out) const override {
    // The codes are "Not authorized" for a denial, and otherwise "Server unavailable".
    const bool denied =
        reason == CloseReason::kDenied && rejection.kind != Rejection::Kind::kHookFailed;
    if (state.Get<State>().version == MqttVersion::k5) {
      AppendPacket(MqttType::kConnack, {0, static_cast<uint8_t>(denied ? 0x87 : 0x88), 0}, out);
    } else {
      AppendPacket(MqttType::kConnack, {0, static_cast<uint8_t>(denied ? 0x05 : 0x03)}, out);
    }
  }

  [[nodiscard]] std::string_view Awaited(bool greeting) const override {
    return greeting ? "a whole CONNECT" : "the end of a packet";
  }

  void Ping(const ProtocolState& state, Side, std::string& out) const override {
    if (!state.Get<State>().disconnecting()) AppendPacket(MqttType::kPingreq, {}, out);
  }

  Boundary Pong(ProtocolState& state, Side, std::string_view, std::string& out) const override {
    if (!state.Get<State>().disconnecting()) AppendPacket(MqttType::kPingresp, {}, out);
    return Boundary::kMessage;
  }

  // The broker gets no DISCONNECT, which would keep it from publishing the client's will.
  void Farewell(const ProtocolState& opaque, Side to, Boundary, CloseReason reason, Fault,
                std::string& out) const override {
    const auto state = opaque.Get<State>();
    if (to == Side::kClient && state.version == MqttVersion::k5 &&
        state.stage[to] == Stage::kConnected && !state.disconnecting()) {
      AppendPacket(MqttType::kDisconnect, {DisconnectCode(reason)}, out);
    }
  }

  [[nodiscard]] Duration HeartbeatTimeout(const ProtocolState& state,
                                          Duration configured) const override {
    const uint32_t keep_alive = state.Get<State>().keep_alive[Side::kClient];
    return keep_alive == 0 ? configured : keep_alive * std::chrono::milliseconds(1500);
  }

  // The broker holds the session to the keep-alive that it agreed, even after a reload has
  // lengthened the interval or turned it off.
  [[nodiscard]] Duration UpstreamInterval(const ProtocolState& opaque,
                                          Duration configured) const override {
    const auto state = opaque.Get<State>();
    const uint16_t keep_alive = state.keep_alive[Side::kUpstream];
    if (keep_alive == 0 || (configured == kOff && !state.replaced_keep_alive)) return configured;
    return std::min<Duration>(configured, std::chrono::seconds(keep_alive));
  }

 private:
  void ListMembers(ProtocolState& opaque, StateMembers& member) const override {
    auto& state = opaque.Edit<State>();
    state.remaining = member({1, 2}, state.remaining, MqttHeader::kMaxRemaining);
    state.keep_alive = member({3, 4}, state.keep_alive);
    state.stage = member({5, 6}, state.stage, Stage::kDisconnecting);
    state.version = member(7, state.version, MqttVersion::k5);
    state.replaced_keep_alive = member(8, state.replaced_keep_alive);
    member.Require(state.version == MqttVersion::kUnknown || state.version >= MqttVersion::k31);
  }

  static Piece Step(State& state, Side from, std::string_view input) {
    uint32_t& remaining = state.remaining[from];
    size_t header_size = 0;
    if (remaining == 0) {
      const MqttHeader header = MqttHeader::Read(input);
      if (header.status == MqttHeader::Status::kNeedMore) return {};
      const bool from_client = from == Side::kClient;
      if (header.status == MqttHeader::Status::kMalformed) {
        return ErrorPiece("a Remaining Length is malformed");
      }
      if (header.type == MqttType::kReserved) return ErrorPiece("packet type 0 is reserved");
      if (from_client && !header.IsAllowedFromClient(state.version)) {
        return ErrorPiece(header.type == MqttType::kConnect
                              ? "a connection has only one CONNECT"
                              : "a packet's type, flags or length are not allowed from a client");
      }
      if (header.type == (from_client ? MqttType::kPingreq : MqttType::kPingresp)) {
        if (header.remaining != 0) return ErrorPiece("a PINGRESP has a body");
        return {.kind = from_client ? Piece::Kind::kPing : Piece::Kind::kPong, .size = header.size};
      }
      if (header.type == MqttType::kDisconnect) state.stage[from] = Stage::kDisconnecting;
      remaining = header.remaining;
      header_size = header.size;
    }
    Piece piece = TakePayload(remaining, input, header_size);
    if (remaining == 0 && state.stage[from] == Stage::kDisconnecting) {
      piece.kind = Piece::Kind::kLast;
    }
    return piece;
  }

  [[nodiscard]] Opening Accept(const MqttConnect& connect, std::string_view packet) const {
    Opening opening{.status = Opening::Status::kAccepted,
                    .size = packet.size(),
                    .to_upstream = std::string(packet)};
    if (config().identity.from == IdentitySource::kClientId) opening.identity = connect.client_id;
    if (const MustMatch field = config().identity.must_match; field != MustMatch::kOff) {
      opening.claimed_name =
          field == MustMatch::kClientId ? connect.client_id : connect.username.value_or("");
    }
    if (config().auth) {
      opening.frame = packet;
      opening.fields.emplace_back("client_id", connect.client_id);
      if (connect.username) opening.fields.emplace_back("username", *connect.username);
      if (connect.password) opening.fields.emplace_back("password", *connect.password);
    }
    return opening;
  }
};

}  // namespace

std::unique_ptr<const Protocol> Make(const SharedListenerConfig& config) {
  return std::make_unique<Mqtt>(config);
}

}  // namespace idlegate::mqtt
