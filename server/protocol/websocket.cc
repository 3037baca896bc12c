// `websocket`: RFC 6455, as a relay or as the server.
//
// FramerState::count is what is left of a frame's payload, and `word` its mask. During the opening
// exchange they are the bytes searched for the end of a head and where that head starts. During a
// refusal `count` is HttpBody's.
#include "server/protocol/framers.h"
#include "server/protocol/heartbeat_matcher.h"
#include "server/protocol/http_body.h"
#include "server/protocol/utf8.h"
#include "server/protocol/websocket_frame.h"
#include "server/protocol/websocket_upgrade.h"

namespace idlegate {
namespace {

// Indexes of FramerState::flags.
enum WebSocketFlag : uint8_t { kBits, kTextState, kRefusalPhase };

enum WebSocketBit : uint8_t {
  kUpgraded = 1 << 0,
  kRefusing = 1 << 1,
  kExtended = 1 << 2,    // An extension was agreed, and may use the reserved bits.
  kFragmented = 1 << 3,  // The latest data frame is not its message's last.
  kTextMessage = 1 << 4,
  kSentClose = 1 << 5,
  kSentPong = 1 << 6,
};

bool Has(const FramerState& state, WebSocketBit bit) { return (state.flags[kBits] & bit) != 0; }

void Set(FramerState& state, WebSocketBit bit, bool value = true) {
  state.flags[kBits] = static_cast<uint8_t>((state.flags[kBits] & ~bit) | (value ? bit : 0));
}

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

HeadSearch SearchHead(FramerState& state, HttpHead::Kind kind, std::string_view input) {
  using enum HeadSearch::Outcome;
  // A peer that speaks some other protocol is known by its first bytes, and need not be waited for.
  constexpr size_t kTelling = 64;
  input = input.substr(0, HttpHead::kMaxSize).substr(state.word);
  if (state.count < kTelling && !HttpHead::CouldBegin(kind, input.substr(0, kTelling))) {
    return {kMalformed};
  }
  const size_t size = HttpHead::FindEnd(input, state.count);
  state.count = size == 0 ? input.size() : 0;
  if (size == 0) return {state.word + input.size() < HttpHead::kMaxSize ? kNeedMore : kTooLarge};
  std::optional<HttpHead> head = HttpHead::Parse(kind, input.substr(0, size));
  return {head ? kFound : kMalformed, state.word + size, std::move(head)};
}

Piece NextOfRefusal(FramerState& state, std::string_view input) {
  HttpBody body{static_cast<HttpBody::Phase>(state.flags[kRefusalPhase]), state.count};
  if (body.phase == HttpBody::Phase::kDone) return ErrorPiece("bytes follow a whole refusal");
  const size_t size = body.Skip(input);
  state.flags[kRefusalPhase] = static_cast<uint8_t>(body.phase);
  state.count = body.count;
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

  Piece Next(ProtocolState& state, Side from, std::span<char> input) const override {
    if (Has(state[from], kRefusing)) return NextOfRefusal(state[from], View(input));
    if (!config().relayed()) return Serve(state[from], input);
    return JoinMessages(state[from], View(input), [&](FramerState& side, std::string_view rest) {
      return Step(side, from, rest);
    });
  }

  Opening ReadGreeting(ProtocolState& state, std::string_view input, const Address& peer,
                       bool ready) const override {
    const HeadSearch search = SearchHead(state[Side::kClient], HttpHead::Kind::kRequest, input);
    if (search.outcome == HeadSearch::Outcome::kNeedMore) return {};
    if (search.outcome == HeadSearch::Outcome::kTooLarge) {
      return RefuseUpgrade("431 Request Header Fields Too Large", "the request is over 32 KiB");
    }
    if (!search.head) return RefuseUpgrade("400 Bad Request", "the request is not valid HTTP");
    Opening opening = JudgeUpgradeRequest(config(), *search.head, peer, ready);
    opening.size = search.end;
    Set(state[Side::kClient], kUpgraded,
        opening.status == Opening::Status::kAccepted && !config().relayed());
    return opening;
  }

  Opening ReadAnswer(ProtocolState& state, std::string_view input) const override {
    FramerState& upstream = state[Side::kUpstream];
    HeadSearch search = SearchHead(upstream, HttpHead::Kind::kResponse, input);
    while (search.head && search.head->status / 100 == 1 && search.head->status != 101) {
      upstream.word = static_cast<uint32_t>(search.end);
      search = SearchHead(upstream, HttpHead::Kind::kResponse, input);
    }
    if (search.outcome == HeadSearch::Outcome::kNeedMore) return {};
    if (!search.head) return Malformed("the upstream's answer is not HTTP, or is over 32 KiB");

    Opening opening = JudgeUpgradeResponse(config(), *search.head);
    if (opening.to_client.empty()) return opening;
    opening.size = search.end;
    opening.to_client.insert(0, input.substr(0, std::exchange(upstream.word, 0)));
    if (opening.status == Opening::Status::kRefused) {
      const HttpBody body = HttpBody::After(*search.head);
      upstream = {.count = body.count, .flags = {kRefusing, 0, static_cast<uint8_t>(body.phase)}};
      return opening;
    }
    for (FramerState& side : state) {
      Set(side, kUpgraded);
      Set(side, kExtended, !search.head->List("Sec-WebSocket-Extensions").empty());
    }
    return opening;
  }

  [[nodiscard]] bool RefusalIsWhole(const ProtocolState& state) const override {
    return static_cast<HttpBody::Phase>(state[Side::kUpstream].flags[kRefusalPhase]) ==
           HttpBody::Phase::kDone;
  }

  void Refuse(const ProtocolState&, CloseReason reason, std::string& out) const override {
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
    return Has(state[Side::kUpstream], kSentPong);
  }

  void Ping(const ProtocolState& state, Side to, std::string& out) const override {
    Write(state, to, Opcode::kPing, {}, out);
  }

  Boundary Pong(const ProtocolState& state, Side to, std::string_view ping,
                std::string& out) const override {
    const WebSocketHeader header = *WebSocketHeader::Read(ping);
    if (header.is_control()) {
      Write(state, to, Opcode::kPong, header.Payload(ping), out);
      return Boundary::kFrame;
    }
    // A wildcard can cut a character in two.
    if (std::string pong; text_heartbeats_.AppendPong(header.Payload(ping), pong) && IsUtf8(pong)) {
      Write(state, to, Opcode::kText, pong, out);
    }
    return Boundary::kMessage;
  }

  std::string_view Message(const ProtocolState& state, std::string_view body,
                           std::string& out) const override {
    if (Closed(state, Side::kClient)) return "the WebSocket is closing";
    Write(state, Side::kClient, IsUtf8(body) ? Opcode::kText : Opcode::kBinary, body, out);
    return {};
  }

  void Echo(const ProtocolState& state, std::string_view body, std::string& out) const override {
    const bool text = Has(state[Side::kClient], kTextMessage);
    Write(state, Side::kClient, text ? Opcode::kText : Opcode::kBinary, body, out);
  }

  void AnswerLast(std::string_view frame, std::string& out) const override {
    AppendWebSocketFrame(Opcode::kClose, WebSocketHeader::Read(frame)->Payload(frame), false, out);
  }

  void Farewell(const ProtocolState& state, Side to, Boundary at, CloseReason reason, Fault fault,
                std::string& out) const override {
    if (!Has(state[to], kUpgraded)) return;
    Protocol::Farewell(state, to, at, reason, fault, out);
    std::string payload;
    AppendBigEndian(CloseCode(reason, fault), 2, payload);
    Write(state, to, Opcode::kClose, payload.append(Name(reason)), out);
  }

 private:
  // Whether a Close has gone to that side: the other side's, or the server's answer.
  [[nodiscard]] bool Closed(const ProtocolState& state, Side to) const {
    return Has(state[config().relayed() ? Other(to) : to], kSentClose);
  }

  void Write(const ProtocolState& state, Side to, Opcode opcode, std::string_view payload,
             std::string& out) const {
    // A side that has sent its Close waits only for the other's.
    if (Closed(state, to) || (Has(state[to], kSentClose) && opcode != Opcode::kClose)) return;
    AppendWebSocketFrame(opcode, payload, to == Side::kUpstream, out);
  }

  // Empty if none is. A relay leaves to the receiver what does not bear on framing.
  [[nodiscard]] std::string_view BrokenRule(const FramerState& state, Side from,
                                            const WebSocketHeader& header) const {
    if (header.masked != (from == Side::kClient)) {
      return header.masked ? "a server's frame is masked" : "a frame is not masked";
    }
    if (header.payload > INT64_MAX) return "a frame's length has its top bit set";
    const bool control = header.is_control();
    if (header.opcode > (control ? Opcode::kPong : Opcode::kBinary)) {
      return "a frame has a reserved opcode";
    }
    if (header.reserved && (control || !Has(state, kExtended))) {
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
    if ((header.opcode == Opcode::kContinuation) == Has(state, kFragmented)) return {};
    return Has(state, kFragmented) ? "a message begins inside a fragmented one"
                                   : "a continuation frame continues no message";
  }

  Piece Step(FramerState& state, Side from, std::string_view input) const {
    size_t header_size = 0;
    if (state.count == 0) {
      const std::optional<WebSocketHeader> header = WebSocketHeader::Read(input);
      if (!header) return {};
      if (const auto rule = BrokenRule(state, from, *header); !rule.empty())
        return ErrorPiece(rule);
      if (header->is_control()) return Control(state, from, *header, input);
      if (const std::optional<Piece> heartbeat = TextHeartbeat(*header, input)) return *heartbeat;
      if (!config().relayed() && !Admits(header->payload))
        return ErrorPiece(kOverMaxMessage, Fault::kTooBig);
      if (!Has(state, kFragmented)) Set(state, kTextMessage, header->opcode == Opcode::kText);
      Set(state, kFragmented, !header->final);
      state.count = header->payload;
      state.word = header->mask;
      header_size = header->size;
    }
    Piece piece = TakePayload(state.count, input, header_size);
    if (state.count == 0 && Has(state, kFragmented)) piece.boundary = Boundary::kFrame;
    return piece;
  }

  static Piece Control(FramerState& state, Side from, const WebSocketHeader& header,
                       std::string_view input) {
    const size_t size = header.size + header.payload;
    if (input.size() < size) return {};
    const Boundary boundary = Has(state, kFragmented) ? Boundary::kFrame : Boundary::kMessage;
    Piece piece{.kind = Piece::Kind::kLast, .boundary = boundary, .size = size};
    if (header.opcode != Opcode::kClose) {
      piece.kind = header.opcode == Opcode::kPing ? Piece::Kind::kPing : Piece::Kind::kPong;
      if (piece.kind == Piece::Kind::kPong) Set(state, kSentPong);
      return piece;
    }
    if (from == Side::kClient) {
      if (const std::optional<Piece> fault = FindCloseFault(header.Payload(input))) return *fault;
    }
    Set(state, kSentClose);
    return piece;
  }

  // Returns nothing for data.
  [[nodiscard]] std::optional<Piece> TextHeartbeat(const WebSocketHeader& header,
                                                   std::string_view input) const {
    if (text_heartbeats_.empty() || header.opcode != Opcode::kText || !header.final ||
        header.reserved || header.payload > HeartbeatConfig::kMaxFrame) {
      return std::nullopt;
    }
    std::array<char, HeartbeatConfig::kMaxFrame> copy;
    const std::span text(copy.data(), input.copy(copy.data(), header.payload, header.size));
    ApplyMask(header.mask, text);
    if (text.size() < header.payload) {
      return text_heartbeats_.CouldBegin(View(text)) ? std::optional(Piece{}) : std::nullopt;
    }
    const Piece::Kind kind = text_heartbeats_.Classify(View(text));
    if (kind == Piece::Kind::kData || !IsUtf8(View(text))) return std::nullopt;
    return Piece{.kind = kind, .size = header.size + text.size()};
  }

  Piece Serve(FramerState& state, std::span<char> input) const {
    const Piece piece = Step(state, Side::kClient, View(input));
    if (piece.kind != Piece::Kind::kData) return piece;
    state.word = ApplyMask(state.word, input.first(piece.size).last(piece.payload.size()));
    if (!Has(state, kTextMessage)) return piece;
    const auto text = ScanUtf8(static_cast<Utf8State>(state.flags[kTextState]), piece.payload);
    state.flags[kTextState] = static_cast<uint8_t>(text);
    const bool valid = piece.boundary == Boundary::kMessage ? text == Utf8State::kWhole
                                                            : text != Utf8State::kInvalid;
    return valid ? piece : ErrorPiece("a text message is not UTF-8", Fault::kBadText);
  }

  HeartbeatMatcher text_heartbeats_;
};

}  // namespace

std::unique_ptr<const Protocol> MakeWebSocket(const SharedListenerConfig& config) {
  return std::make_unique<WebSocket>(config);
}

}  // namespace idlegate
