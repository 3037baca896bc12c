// `mqtt-ws`: MQTT in WebSocket messages, in front of a broker's WebSocket listener.
#include "server/protocol/mqtt/opening.h"
#include "server/protocol/websocket/tunnel.h"

namespace idlegate::mqtt_ws {
namespace {

using namespace std::string_view_literals;

// A packet's fixed header may be cut by the end of a message, so it is read a byte at a time. From
// kLength on, the place also counts the bytes of the Remaining Length.
enum Place : uint8_t { kType, kBody, kPingLength, kLength, kLastPlace = kLength + 3 };

struct Stream {
  uint32_t remaining : 28;
  uint32_t place : 3;
  uint32_t is_v5 : 1;  // Only the client's is used.
};

class MqttInWebSocket {
 public:
  static constexpr std::string_view kSubprotocol = "mqtt";
  static constexpr Opcode kOpcode = Opcode::kBinary;
  static constexpr bool kMayGoBare = false;
  static constexpr std::string_view kPing = "\xC0\x00"sv;
  static constexpr std::string_view kPong = "\xD0\x00"sv;

  struct State {
    PerSide<Stream> streams;
    PerSide<uint16_t> keep_alive;  // The upstream's is 0 unless the gateway has set it.
  };

  explicit MqttInWebSocket(const ListenerConfig& config) : config_(config) {}

  Opening Greeting(State& state, std::string_view input) const {
    mqtt::Terms terms{};
    Opening opening = mqtt::ReadConnect(config_, terms, input);
    state.streams[Side::kClient].is_v5 = terms.version == MqttVersion::k5 ? 1 : 0;
    state.keep_alive = terms.keep_alive;
    if (!terms.replaced_keep_alive) state.keep_alive[Side::kUpstream] = 0;
    return opening;
  }

  // The CONNACK passes as it is, so a Server Keep Alive binds both the client and the gateway.
  Opening Answer(State& state, std::string_view input) const {
    mqtt::Terms terms{.keep_alive = state.keep_alive, .version = Version(state)};
    Opening answer = mqtt::ReadConnack(config_, terms, input);
    if (answer.status != Opening::Status::kAccepted) return answer;
    if (state.keep_alive[Side::kUpstream] == 0) terms.keep_alive[Side::kUpstream] = 0;
    state.keep_alive = terms.keep_alive;
    return {.status = answer.status, .identity = std::move(answer.identity)};
  }

  static Piece Step(State& state, Side from, std::string_view input) {
    Stream& stream = state.streams[from];
    const uint8_t byte = ByteAt(input, 0);
    Piece piece{.kind = Piece::Kind::kData, .size = 1};
    if (stream.place == kBody) {
      uint32_t remaining = stream.remaining;
      piece = TakePayload(remaining, input, 0);
      stream.remaining = remaining & MqttHeader::kMaxRemaining;
      if (remaining == 0) stream.place = kType;
    } else if (stream.place == kType) {
      const auto type = static_cast<MqttType>(byte >> 4);
      if (type == MqttType::kConnect) return ErrorPiece("a connection has only one CONNECT");
      const bool beat = type == MqttType::kPingreq || type == MqttType::kPingresp;
      stream.place = beat ? kPingLength : kLength;
      if (beat) piece.role = Piece::Role::kFiller;
    } else if (stream.place == kPingLength) {
      if (byte != 0) return ErrorPiece("a PINGREQ or a PINGRESP has a body");
      stream.place = kType;
      piece.role = Piece::Role::kFiller;
    } else {
      const bool more = byte >= 0x80;
      if (more && stream.place == kLastPlace) return ErrorPiece("a Remaining Length is malformed");
      const uint32_t length = stream.remaining | (byte & 0x7FU) << 7 * (stream.place - kLength);
      const uint32_t place = more ? stream.place + 1U : uint32_t{length != 0 ? kBody : kType};
      stream.remaining = length & MqttHeader::kMaxRemaining;
      stream.place = place & 7;
    }
    return piece;
  }

  static bool AtFrameStart(const State& state, Side from) {
    return state.streams[from].place == kType;
  }

  static Piece::Kind Beat(Side from, std::string_view message) {
    if (from == Side::kClient) return message == kPing ? Piece::Kind::kPing : Piece::Kind::kData;
    return message == kPong ? Piece::Kind::kPong : Piece::Kind::kData;
  }

  static std::string Refusal(const State& state, CloseReason reason, const Rejection& rejection) {
    return mqtt::Refusal(Version(state), reason, rejection);
  }

  static std::string Farewell(const State& state, CloseReason reason) {
    return mqtt::Disconnect(Version(state), reason);
  }

  static Duration HeartbeatTimeout(const State& state, Duration configured) {
    return mqtt::Terms{.keep_alive = state.keep_alive}.HeartbeatTimeout(configured);
  }

  static Duration UpstreamInterval(const State& state, Duration configured) {
    const mqtt::Terms terms{.keep_alive = state.keep_alive, .replaced_keep_alive = true};
    return terms.UpstreamInterval(configured);
  }

  static void ListMembers(State& state, StateMembers& member) {
    for (const Side side : kSides) {
      Stream& stream = state.streams[side];
      const uint32_t first = side == Side::kClient ? 20 : 23;
      stream.remaining = member(first, uint32_t{stream.remaining}, MqttHeader::kMaxRemaining) &
                         MqttHeader::kMaxRemaining;
      stream.place = member(first + 1, uint32_t{stream.place}, kLastPlace) & 7;
      stream.is_v5 = member(first + 2, stream.is_v5 != 0) ? 1 : 0;
      member.Require(stream.place != kBody || stream.remaining != 0);
    }
    state.keep_alive = member({26, 27}, state.keep_alive);
  }

 private:
  // Versions 3.1 and 3.1.1 differ in nothing that follows the CONNECT.
  static MqttVersion Version(const State& state) {
    return state.streams[Side::kClient].is_v5 ? MqttVersion::k5 : MqttVersion::k311;
  }

  const ListenerConfig& config_;
};

}  // namespace

std::unique_ptr<const Protocol> Make(const SharedListenerConfig& config) {
  return std::make_unique<websocket::Tunnel<MqttInWebSocket>>(config, mqtt::TraitsFor(*config));
}

}  // namespace idlegate::mqtt_ws
