// `websocket`: RFC 6455, as a relay or as the server.
#include "server/protocol/framing.h"
#include "server/protocol/websocket/message_rules.h"
#include "server/protocol/websocket/rules.h"
#include "server/protocol/websocket/state.h"
#include "server/protocol/websocket/upgrade.h"

namespace idlegate::websocket {
namespace {

Piece NextOfRefusal(State& state, std::string_view input) {
  HttpBody body{state.refusal_phase, state.remaining[Side::kUpstream]};
  if (body.phase == HttpBody::Phase::kDone) return ErrorPiece("bytes follow a whole refusal");
  const size_t size = body.Skip(input);
  state.SetRefusalBody(body);
  return {.kind = body.phase == HttpBody::Phase::kDone ? Piece::Kind::kLast : Piece::Kind::kData,
          .boundary = Boundary::kMidFrame,
          .size = size};
}

Piece NextOfRequest(State& state, std::string_view input) {
  RequestBody body{state.senders[Side::kClient].body_phase, state.remaining[Side::kClient]};
  const Piece piece = body.Next(input);
  state.SetRequestBody(body);
  return piece;
}

// Among forwarded heartbeats, this tells the answer to one of the gateway's own pings.
constexpr std::string_view kOwnPing = "idlegate";

Protocol::Traits TraitsFor(const ListenerConfig& config) {
  const bool forward = config.heartbeat.forward;
  const bool has_rules = config.heartbeat.has_rules();
  // A ping frame would put off the passing of the client's own heartbeat, which feeds the backend.
  const bool passes = has_rules && config.heartbeat.upstream_interval != kOff;
  return {.greets = true,
          .awaits_answer = config.relayed(),
          .forwards_heartbeats = forward,
          .pings_client = !forward || has_rules,
          .pings_upstream = !forward && !has_rules,
          .passes_pings = has_rules,
          .probes_upstream = config.relayed() && !forward && !passes,
          .assembles_echo = true};
}

class WebSocket final : public Protocol {
 public:
  explicit WebSocket(const SharedListenerConfig& config)
      : Protocol(config, TraitsFor(*config)), upgrade_(*config), rules_(config->heartbeat) {}

  Piece Next(ProtocolState& opaque, Side from, std::span<char> input) const override {
    auto& state = opaque.Edit<State>();
    if (state.stage == Stage::kRefusing && from == Side::kUpstream) {
      if (state.body_may_announce) ReadStartOfBody(state, View(input));
      return NextOfRefusal(state, View(input));
    }
    if (state.is_request) return NextOfRequest(state, View(input));
    if (!config().relayed()) return Serve(state, input);
    return JoinMessages(state, View(input),
                        [&](std::string_view rest) { return Step(state, from, rest); });
  }

  Piece NextOne(ProtocolState& opaque, Side from, std::span<char> input) const override {
    return Step(opaque.Edit<State>(), from, View(input));
  }

  Opening ReadGreeting(ProtocolState& opaque, std::string_view input, const Address& peer,
                       bool ready) const override {
    auto& state = opaque.Edit<State>();
    std::optional<RequestBody> body;
    Opening opening = upgrade_.ReadRequest(state.head, input, peer, ready, &body);
    if (opening.status != Opening::Status::kAccepted) return opening;
    if (!config().relayed()) state.stage = Stage::kOpen;
    state.is_request = body.has_value();
    if (body) state.SetRequestBody(*body);
    state.senders[Side::kClient].wants_no_body = opening.to_upstream.starts_with("HEAD ");
    return opening;
  }

  Opening ReadAnswer(ProtocolState& opaque, std::string_view input) const override {
    auto& state = opaque.Edit<State>();
    std::optional<HttpHead> head;
    Opening answer = state.is_request ? upgrade_.ReadPlainResponse(state.head, input, head)
                                      : upgrade_.ReadResponse(state.head, input, &head);
    if (answer.status == Opening::Status::kAccepted) {
      state.stage = Stage::kOpen;
      state.has_extension = !head->List("Sec-WebSocket-Extensions").empty();
      state.deadline_ms = rules_.announced_ms();
    } else if (answer.status == Opening::Status::kRefused && !answer.to_client.empty()) {
      state.stage = Stage::kRefusing;
      state.SetRefusalBody(state.senders[Side::kClient].wants_no_body ? HttpBody{}
                                                                      : HttpBody::After(*head));
      state.body_may_announce = state.is_request && head->status == 200;
    }
    return answer;
  }

  void ReadSent(ProtocolState& opaque, std::string_view frames) const override {
    uint32_t& deadline_ms = opaque.Edit<State>().deadline_ms;
    while (const auto header = WebSocketHeader::Read(frames)) {
      static_cast<void>(rules_.Read(Side::kUpstream, *header, frames, deadline_ms));
      frames.remove_prefix(std::min<uint64_t>(header->size + header->payload, frames.size()));
    }
  }

  [[nodiscard]] bool IsRequest(const ProtocolState& state) const override {
    return state.Get<State>().is_request;
  }

  [[nodiscard]] bool TalksBeforeAnswer(const ProtocolState& state) const override {
    return IsRequest(state);
  }

  void SetHeaders(const Headers& headers, std::string& greeting) const override {
    SetRequestHeaders(headers, greeting);
  }

  void ForgetUpstream(ProtocolState& opaque) const override {
    auto& state = opaque.Edit<State>();
    if (state.stage != Stage::kOpen) state = {};
    state.remaining[Side::kUpstream] = 0;
    state.senders[Side::kUpstream] = {};
    state.upstream_sent_pong = false;
  }

  [[nodiscard]] std::string KeptGreeting(std::string_view greeting,
                                         std::string_view answer) const override {
    return WithAgreedSubprotocol(greeting, answer);
  }

  [[nodiscard]] std::string ResumedGreeting(std::string_view kept,
                                            std::string_view session) const override {
    return MarkedResumed(kept, session);
  }

  [[nodiscard]] LastWord ReadLast(std::string_view frame) const override {
    const std::string payload(WebSocketHeader::Read(frame)->Payload(frame));
    const uint64_t code = payload.size() >= 2 ? ReadBigEndian(payload.substr(0, 2)) : 1000;
    if (code == 1001 || code == 1012) return LastWord::kGoingAway;
    return code == 1000 ? LastWord::kNormal : LastWord::kObjection;
  }

  [[nodiscard]] bool RefusalIsWhole(const ProtocolState& state) const override {
    return state.Get<State>().refusal_phase == HttpBody::Phase::kDone;
  }

  void Refuse(const ProtocolState& state, CloseReason reason, const Rejection& rejection,
              std::string& out) const override {
    if (state.Get<State>().senders[Side::kClient].body_phase == RequestBody::Phase::kMalformed) {
      out += PlainHttpResponse("400 Bad Request", "the chunked body is malformed");
    } else {
      out += RefusalResponse(reason, rejection);
    }
  }

  [[nodiscard]] std::string_view Awaited(bool greeting) const override {
    return greeting ? "the empty line that ends the upgrade request" : Protocol::Awaited(greeting);
  }

  [[nodiscard]] bool UpstreamAnswersPings(const ProtocolState& state) const override {
    return state.Get<State>().upstream_sent_pong;
  }

  void Ping(const ProtocolState& state, Side to, std::string& out) const override {
    Write(state, to, Opcode::kPing, traits().forwards_heartbeats ? kOwnPing : "", out);
  }

  Boundary Pong(ProtocolState& state, Side to, std::string_view ping,
                std::string& out) const override {
    const WebSocketHeader header = *WebSocketHeader::Read(ping);
    if (header.is_control()) {
      Write(state, to, Opcode::kPong, header.Payload(ping), out);
      return Boundary::kFrame;
    }
    if (const auto pong = rules_.Answer(to, header.opcode, header.Payload(ping))) {
      Write(state, to, header.opcode, *pong, out);
    }
    return Boundary::kMessage;
  }

  std::string_view Message(const ProtocolState& state, std::string_view body,
                           std::string& out) const override {
    if (WasSentClose(state.Get<State>(), Side::kClient)) return "the WebSocket is closing";
    Write(state, Side::kClient, IsUtf8(body) ? Opcode::kText : Opcode::kBinary, body, out);
    return {};
  }

  void Echo(const ProtocolState& state, std::string_view body, std::string& out) const override {
    const bool text = state.Get<State>().is_text;
    Write(state, Side::kClient, text ? Opcode::kText : Opcode::kBinary, body, out);
  }

  void AnswerLast(std::string_view frame, std::string& out) const override {
    AppendWebSocketFrame(Opcode::kClose, WebSocketHeader::Read(frame)->Payload(frame), false, out);
  }

  void Farewell(const ProtocolState& state, Side to, Boundary at, CloseReason reason, Fault fault,
                std::string& out) const override {
    if (state.Get<State>().stage != Stage::kOpen) return;
    if (to == Side::kUpstream && !config().relayed()) return;
    Protocol::Farewell(state, to, at, reason, fault, out);
    Write(state, to, Opcode::kClose, ClosePayload(reason, fault), out);
  }

  [[nodiscard]] Duration HeartbeatTimeout(const ProtocolState& opaque,
                                          Duration configured) const override {
    if (!config().heartbeat.negotiated) return configured;
    const auto state = opaque.Get<State>();
    const bool told = state.stage == Stage::kOpen && state.deadline_ms != 0;
    return told ? std::chrono::milliseconds(state.deadline_ms) : configured;
  }

 private:
  void ListMembers(ProtocolState& state, StateMembers& member) const override {
    state.Edit<State>().ListMembers(member);
  }

  // A relay has passed on the other side's Close, and a server has answered the client's.
  [[nodiscard]] bool WasSentClose(const State& state, Side to) const {
    return state.senders[config().relayed() ? Other(to) : to].sent_close;
  }

  void Write(const ProtocolState& opaque, Side to, Opcode opcode, std::string_view payload,
             std::string& out) const {
    const auto state = opaque.Get<State>();
    // No frame may follow a Close, and a side that has sent one expects only a Close in return.
    if (WasSentClose(state, to) || (state.senders[to].sent_close && opcode != Opcode::kClose))
      return;
    AppendWebSocketFrame(opcode, payload, to == Side::kUpstream, out);
  }

  void ReadStartOfBody(State& state, std::string_view input) const {
    state.body_may_announce = false;
    if (state.refusal_phase == HttpBody::Phase::kChunkSize)
      input.remove_prefix(input.find('\n') + 1);
    rules_.ReadResponse(input);
  }

  Piece Step(State& state, Side from, std::string_view input) const {
    uint64_t& remaining = state.remaining[from];
    size_t header_size = 0;
    if (remaining == 0) {
      const std::optional<WebSocketHeader> header = WebSocketHeader::Read(input);
      if (!header) return {};
      const FrameContext context{from, state.senders[from].fragmented, state.has_extension,
                                 config().relayed()};
      if (const auto rule = BrokenRule(context, *header); !rule.empty()) return ErrorPiece(rule);
      if (header->is_control()) return Control(state, from, *header, input);
      if (!rules_.empty()) {
        if (const auto beat = rules_.Read(from, *header, input, state.deadline_ms)) return *beat;
      }
      if (!config().relayed()) {
        if (!AllowsMessageSize(header->payload)) return ErrorPiece(kOverMaxMessage, Fault::kTooBig);
        if (!state.senders[from].fragmented) state.is_text = header->opcode == Opcode::kText;
        state.mask = header->mask;
      }
      state.senders[from].fragmented = !header->final;
      remaining = header->payload;
      header_size = header->size;
    }
    Piece piece = TakePayload(remaining, input, header_size);
    if (remaining == 0 && state.senders[from].fragmented) piece.boundary = Boundary::kFrame;
    return piece;
  }

  Piece Control(State& state, Side from, const WebSocketHeader& header,
                std::string_view input) const {
    Piece piece = ControlFrame(from, header, input);
    if (state.senders[from].fragmented) piece.boundary = Boundary::kFrame;
    if (piece.kind == Piece::Kind::kLast) state.senders[from].sent_close = true;
    if (piece.kind != Piece::Kind::kPong) return piece;
    if (from == Side::kUpstream) state.upstream_sent_pong = true;
    if (traits().forwards_heartbeats && traits().pings_client && from == Side::kClient &&
        header.Payload(input) == kOwnPing) {
      piece.role = Piece::Role::kOwn;
    }
    return piece;
  }

  // As the server, the gateway also unmasks the payload and checks that text is UTF-8.
  Piece Serve(State& state, std::span<char> input) const {
    const Piece piece = Step(state, Side::kClient, View(input));
    if (piece.kind != Piece::Kind::kData) return piece;
    state.mask = ApplyMask(state.mask, input.first(piece.size).last(piece.payload.size()));
    if (!state.is_text) return piece;
    state.utf8 = ScanUtf8(state.utf8, piece.payload);
    const bool valid = piece.boundary == Boundary::kMessage ? state.utf8 == Utf8State::kWhole
                                                            : state.utf8 != Utf8State::kInvalid;
    return valid ? piece : ErrorPiece("a text message is not UTF-8", Fault::kBadText);
  }

  Upgrade upgrade_;
  MessageRules rules_;
};

}  // namespace

std::unique_ptr<const Protocol> Make(const SharedListenerConfig& config) {
  return std::make_unique<WebSocket>(config);
}

}  // namespace idlegate::websocket
