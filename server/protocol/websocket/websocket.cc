// `websocket`: RFC 6455, as a relay or as the server.
#include "server/protocol/framing.h"
#include "server/protocol/heartbeat_matcher.h"
#include "server/protocol/websocket/frame.h"
#include "server/protocol/websocket/state.h"
#include "server/protocol/websocket/upgrade.h"

namespace idlegate::websocket {
namespace {

// Section 7.4, with the codes that IANA has registered since.
std::optional<Piece> FindCloseFault(std::string_view payload) {
  if (payload.empty()) return std::nullopt;
  if (payload.size() == 1) return ErrorPiece("a Close has half a status code");
  const uint64_t code = ReadBigEndian(payload.substr(0, 2));
  const bool allowed = (code >= 1000 && code <= 1003) || (code >= 1007 && code <= 1014) ||
                       (code >= 3000 && code <= 4999);
  if (!allowed) return ErrorPiece("a Close has a status code that may not be sent");
  if (IsUtf8(payload.substr(2))) return std::nullopt;
  return ErrorPiece("the text of a Close is not UTF-8", Fault::kBadText);
}

uint16_t CloseCode(CloseReason reason, Fault fault) {
  using enum CloseReason;
  switch (reason) {
    case kProtocolError:
      return fault == Fault::kBadText ? 1007 : fault == Fault::kTooBig ? 1009 : 1002;
    case kDenied:
    case kReplaced:
    case kKicked:
      return 1008;
    case kUpstreamClosed:
    case kUpstreamReset:
    case kUpstreamUnreachable:
    case kUpstreamStalled:
      return 1011;
    case kUpstreamDrained:
      return 1012;
    case kShed:
    case kOverloaded:
      return 1013;
    default:
      return 1001;
  }
}

struct HeadSearch {
  enum class Outcome : uint8_t { kNeedMore, kFound, kMalformed, kTooLarge };

  Outcome outcome = Outcome::kNeedMore;
  size_t end = 0;
  std::optional<HttpHead> head;
};

HeadSearch SearchHead(State& state, HttpHead::Kind kind, std::string_view input) {
  using enum HeadSearch::Outcome;
  // The first bytes show that a peer speaks some other protocol, so it is refused without waiting.
  constexpr size_t kSniffSize = 64;
  input = input.substr(0, HttpHead::kMaxSize);
  // A restored offset comes from another process, and may lie beyond the input.
  const size_t start = std::min<size_t>(state.head.start, input.size());
  input.remove_prefix(start);
  if (state.head.searched < kSniffSize &&
      !HttpHead::CouldBegin(kind, input.substr(0, kSniffSize))) {
    return {kMalformed};
  }
  const size_t size = HttpHead::FindEnd(input, state.head.searched);
  state.head.searched = static_cast<uint16_t>(size == 0 ? input.size() : 0);
  if (size == 0) return {start + input.size() < HttpHead::kMaxSize ? kNeedMore : kTooLarge};
  std::optional<HttpHead> head = HttpHead::Parse(kind, input.substr(0, size));
  return {head ? kFound : kMalformed, start + size, std::move(head)};
}

Piece NextOfRefusal(State& state, std::string_view input) {
  HttpBody body{state.refusal_phase, state.remaining[Side::kUpstream]};
  if (body.phase == HttpBody::Phase::kDone) return ErrorPiece("bytes follow a whole refusal");
  const size_t size = body.Skip(input);
  state.SetRefusalBody(body);
  return {.kind = body.phase == HttpBody::Phase::kDone ? Piece::Kind::kLast : Piece::Kind::kData,
          .boundary = Boundary::kMidFrame,
          .size = size};
}

class WebSocket final : public Protocol {
 public:
  explicit WebSocket(const SharedListenerConfig& config)
      : Protocol(config, {.greets = true,
                          .awaits_answer = config->relayed(),
                          .forwards_heartbeats = config->heartbeat.forward,
                          .pings_client = !config->heartbeat.forward,
                          .pings_upstream = !config->heartbeat.forward,
                          .probes_upstream = config->relayed() && !config->heartbeat.forward,
                          .assembles_echo = true}),
        text_heartbeats_(config->heartbeat) {}

  Piece Next(ProtocolState& opaque, Side from, std::span<char> input) const override {
    auto& state = opaque.Edit<State>();
    if (state.stage == Stage::kRefusing && from == Side::kUpstream) {
      return NextOfRefusal(state, View(input));
    }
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
    const HeadSearch search = SearchHead(state, HttpHead::Kind::kRequest, input);
    if (search.outcome == HeadSearch::Outcome::kNeedMore) return {};
    if (search.outcome == HeadSearch::Outcome::kTooLarge) {
      return RefuseUpgrade("431 Request Header Fields Too Large", "the request is over 32 KiB");
    }
    if (!search.head) return RefuseUpgrade("400 Bad Request", "the request is not valid HTTP");
    Opening opening = JudgeUpgradeRequest(config(), *search.head, peer, ready);
    opening.size = search.end;
    if (opening.status == Opening::Status::kAccepted && !config().relayed()) {
      state.stage = Stage::kOpen;
    }
    return opening;
  }

  Opening ReadAnswer(ProtocolState& opaque, std::string_view input) const override {
    auto& state = opaque.Edit<State>();
    HeadSearch search = SearchHead(state, HttpHead::Kind::kResponse, input);
    while (search.head && search.head->status / 100 == 1 && search.head->status != 101) {
      state.head.start = static_cast<uint16_t>(search.end);
      search = SearchHead(state, HttpHead::Kind::kResponse, input);
    }
    if (search.outcome == HeadSearch::Outcome::kNeedMore) return {};
    if (!search.head) return Malformed("the upstream's answer is not HTTP, or is over 32 KiB");

    Opening opening = JudgeUpgradeResponse(config(), *search.head);
    if (opening.to_client.empty()) return opening;
    opening.size = search.end;
    opening.to_client.insert(0, input.substr(0, std::exchange(state.head.start, 0)));
    if (opening.status == Opening::Status::kRefused) {
      state.stage = Stage::kRefusing;
      state.SetRefusalBody(HttpBody::After(*search.head));
    } else {
      state.stage = Stage::kOpen;
      state.has_extension = !search.head->List("Sec-WebSocket-Extensions").empty();
    }
    return opening;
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

  void Refuse(const ProtocolState&, CloseReason reason, const Rejection&,
              std::string& out) const override {
    using enum CloseReason;
    std::string_view status = "502 Bad Gateway";
    if (reason == kDenied || reason == kKicked || reason == kReplaced) status = "403 Forbidden";
    if (reason == kShutdown || reason == kShed || reason == kOverloaded) {
      status = "503 Service Unavailable";
    }
    if (reason == kUpstreamStalled || reason == kHandshakeTimeout) status = "504 Gateway Timeout";
    out += PlainHttpResponse(status, Name(reason));
  }

  [[nodiscard]] std::string_view Awaited(bool greeting) const override {
    return greeting ? "the empty line that ends the upgrade request" : Protocol::Awaited(greeting);
  }

  [[nodiscard]] bool UpstreamAnswersPings(const ProtocolState& state) const override {
    return state.Get<State>().upstream_sent_pong;
  }

  void Ping(const ProtocolState& state, Side to, std::string& out) const override {
    Write(state, to, Opcode::kPing, {}, out);
  }

  Boundary Pong(ProtocolState& state, Side to, std::string_view ping,
                std::string& out) const override {
    const WebSocketHeader header = *WebSocketHeader::Read(ping);
    if (header.is_control()) {
      Write(state, to, Opcode::kPong, header.Payload(ping), out);
      return Boundary::kFrame;
    }
    // A wildcard can cut a character in two.
    if (std::string pong;
        text_heartbeats_.AppendPong(to, header.Payload(ping), pong) && IsUtf8(pong)) {
      Write(state, to, Opcode::kText, pong, out);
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
    std::string payload;
    AppendBigEndian(CloseCode(reason, fault), 2, payload);
    Write(state, to, Opcode::kClose, payload.append(Name(reason)), out);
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

  // Returns the rule that `header` breaks, or an empty view. A relay checks only what bears on
  // framing, and leaves the rest to the receiver.
  [[nodiscard]] std::string_view BrokenRule(const State& state, Side from,
                                            const WebSocketHeader& header) const {
    if (header.masked != (from == Side::kClient)) {
      return header.masked ? "a server's frame is masked" : "a frame is not masked";
    }
    if (header.payload > INT64_MAX) return "a frame's length has its top bit set";
    const bool control = header.is_control();
    if (header.opcode > (control ? Opcode::kPong : Opcode::kBinary)) {
      return "a frame has a reserved opcode";
    }
    if (header.reserved && (control || !state.has_extension)) {
      return "a frame has a reserved bit that no extension allows";
    }
    if (!header.shortest && (control || !config().relayed())) {
      return "a frame's length is not in its shortest form";
    }
    if (control) {
      if (!header.final) return "a control frame is fragmented";
      if (header.payload <= WebSocketHeader::kMaxControlPayload) return {};
      return "a control frame is over 125 bytes";
    }
    if ((header.opcode == Opcode::kContinuation) == state.senders[from].fragmented) return {};
    return state.senders[from].fragmented ? "a message begins inside a fragmented one"
                                          : "a continuation frame continues no message";
  }

  Piece Step(State& state, Side from, std::string_view input) const {
    uint64_t& remaining = state.remaining[from];
    size_t header_size = 0;
    if (remaining == 0) {
      const std::optional<WebSocketHeader> header = WebSocketHeader::Read(input);
      if (!header) return {};
      if (const auto rule = BrokenRule(state, from, *header); !rule.empty()) {
        return ErrorPiece(rule);
      }
      if (header->is_control()) return ControlFrame(state, from, *header, input);
      if (const std::optional<Piece> heartbeat = TextHeartbeat(from, *header, input))
        return *heartbeat;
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

  static Piece ControlFrame(State& state, Side from, const WebSocketHeader& header,
                            std::string_view input) {
    const size_t size = header.size + header.payload;
    if (input.size() < size) return {};
    const Boundary boundary =
        state.senders[from].fragmented ? Boundary::kFrame : Boundary::kMessage;
    Piece piece{.kind = Piece::Kind::kLast, .boundary = boundary, .size = size};
    if (header.opcode != Opcode::kClose) {
      piece.kind = header.opcode == Opcode::kPing ? Piece::Kind::kPing : Piece::Kind::kPong;
      if (piece.kind == Piece::Kind::kPong && from == Side::kUpstream)
        state.upstream_sent_pong = true;
      return piece;
    }
    if (from == Side::kClient) {
      if (const std::optional<Piece> fault = FindCloseFault(header.Payload(input))) return *fault;
    }
    state.senders[from].sent_close = true;
    return piece;
  }

  // Returns nothing if the frame is data, and kNeedMore while it could still be a heartbeat.
  [[nodiscard]] std::optional<Piece> TextHeartbeat(Side from, const WebSocketHeader& header,
                                                   std::string_view input) const {
    if (text_heartbeats_.empty() || header.opcode != Opcode::kText || !header.final ||
        header.reserved || header.payload > HeartbeatConfig::kMaxFrame) {
      return std::nullopt;
    }
    std::array<char, HeartbeatConfig::kMaxFrame> copy;
    const std::span text(copy.data(), input.copy(copy.data(), header.payload, header.size));
    ApplyMask(header.mask, text);
    if (text.size() < header.payload) {
      return text_heartbeats_.CouldBegin(from, View(text)) ? std::optional(Piece{}) : std::nullopt;
    }
    const Piece::Kind kind = text_heartbeats_.Classify(from, View(text)).kind;
    if (kind == Piece::Kind::kData || !IsUtf8(View(text))) return std::nullopt;
    return Piece{.kind = kind, .size = header.size + text.size()};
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

  HeartbeatMatcher text_heartbeats_;
};

}  // namespace

std::unique_ptr<const Protocol> Make(const SharedListenerConfig& config) {
  return std::make_unique<WebSocket>(config);
}

}  // namespace idlegate::websocket
