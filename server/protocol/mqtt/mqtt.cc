// `mqtt`: versions 3.1, 3.1.1 and 5, in front of a broker.
#include "server/net/bytes.h"
#include "server/protocol/framing.h"
#include "server/protocol/mqtt/opening.h"
#include "server/protocol/state_members.h"

namespace idlegate::mqtt {
namespace {

enum class Stage : uint8_t { kConnecting, kConnected, kDisconnecting };

struct State {
  [[nodiscard]] bool disconnecting() const {
    return stage[Side::kClient] == Stage::kDisconnecting ||
           stage[Side::kUpstream] == Stage::kDisconnecting;
  }

  PerSide<uint32_t> remaining;  // Bytes to come of the current packet.
  PerSide<Stage> stage;
  Terms terms;
};

class Mqtt final : public Protocol {
 public:
  explicit Mqtt(const SharedListenerConfig& config) : Protocol(config, TraitsFor(*config)) {}

  Piece Next(ProtocolState& opaque, Side from, std::span<char> input) const override {
    auto& state = opaque.Edit<State>();
    return JoinMessages(state, View(input),
                        [&](std::string_view rest) { return Step(state, from, rest); });
  }

  Opening ReadGreeting(ProtocolState& opaque, std::string_view input, const Address&,
                       bool) const override {
    return ReadConnect(config(), opaque.Edit<State>().terms, input);
  }

  Opening ReadAnswer(ProtocolState& opaque, std::string_view input) const override {
    auto& state = opaque.Edit<State>();
    Opening answer = ReadConnack(config(), state.terms, input);
    if (answer.status == Opening::Status::kAccepted) {
      std::ranges::replace(state.stage, Stage::kConnecting, Stage::kConnected);
    }
    return answer;
  }

  [[nodiscard]] bool TalksBeforeAnswer(const ProtocolState&) const override { return true; }

  void Refuse(const ProtocolState& state, CloseReason reason, const Rejection& rejection,
              std::string& out) const override {
    out += Refusal(state.Get<State>().terms.version, reason, rejection);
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
    if (to == Side::kClient && state.stage[to] == Stage::kConnected && !state.disconnecting()) {
      out += Disconnect(state.terms.version, reason);
    }
  }

  [[nodiscard]] Duration HeartbeatTimeout(const ProtocolState& state,
                                          Duration configured) const override {
    return state.Get<State>().terms.HeartbeatTimeout(configured);
  }

  [[nodiscard]] Duration UpstreamInterval(const ProtocolState& state,
                                          Duration configured) const override {
    return state.Get<State>().terms.UpstreamInterval(configured);
  }

 private:
  void ListMembers(ProtocolState& opaque, StateMembers& member) const override {
    auto& state = opaque.Edit<State>();
    state.remaining = member({1, 2}, state.remaining, MqttHeader::kMaxRemaining);
    state.terms.keep_alive = member({3, 4}, state.terms.keep_alive);
    state.stage = member({5, 6}, state.stage, Stage::kDisconnecting);
    state.terms.version = member(7, state.terms.version, MqttVersion::k5);
    state.terms.replaced_keep_alive = member(8, state.terms.replaced_keep_alive);
    member.Require(state.terms.version == MqttVersion::kUnknown ||
                   state.terms.version >= MqttVersion::k31);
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
      if (from_client && !header.IsAllowedFromClient(state.terms.version)) {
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
};

}  // namespace

std::unique_ptr<const Protocol> Make(const SharedListenerConfig& config) {
  return std::make_unique<Mqtt>(config);
}

}  // namespace idlegate::mqtt
