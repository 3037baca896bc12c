// A stream protocol with an opening of its own, carried in WebSocket messages whose boundaries need
// not be its frames'. The gateway answers the upgrade itself, so that it knows the client's name
// and credentials before any upstream is dialled.
#pragma once

#include "server/protocol/framing.h"
#include "server/protocol/state_members.h"
#include "server/protocol/utf8.h"
#include "server/protocol/websocket/envelope.h"
#include "server/protocol/websocket/rules.h"
#include "server/protocol/websocket/upgrade.h"

namespace idlegate::websocket {

// `Inner` has a State of at most 12 bytes, and:
//
//   kSubprotocol, kOpcode        What it is offered as, and sent as.
//   kMayGoBare                   A client may leave WebSocket out.
//   Greeting(), Answer()         As in Protocol, but an accepted answer takes no bytes.
//   Step(State&, Side, bytes)    Takes some of the bytes, to a frame's end at most.
//
// It also has AtFrameStart(State, Side), Beat(Side, message), Refusal(), Farewell(), kPing, kPong,
// HeartbeatTimeout(), UpstreamInterval() and ListMembers().
template <typename Inner>
class Tunnel final : public Protocol {
 public:
  Tunnel(const SharedListenerConfig& config, const Traits& traits)
      : Protocol(config, traits), inner_(*config), upgrade_(*config, Inner::kSubprotocol) {}

  Piece Next(ProtocolState& opaque, Side from, std::span<char> input) const override {
    auto& state = opaque.Edit<State>();
    return JoinMessages(state, View(input), [&](std::string_view rest) {
      return Step(state, from, input.last(rest.size()));
    });
  }

  Opening ReadGreeting(ProtocolState& opaque, std::string_view input, const Address& peer,
                       bool ready) const override {
    auto& state = opaque.Edit<State>();
    if (state.outer.stage() == TunnelStage::kUpgraded) return ReadInnerGreeting(state, input, peer);
    // No greeting starts as GET does, or as the HEAD of a health check.
    if (Inner::kMayGoBare && !input.empty() && input[0] != 'G' && input[0] != 'H') {
      Opening opening = inner_.Greeting(state.inner, input);
      if (opening.status == Opening::Status::kAccepted) state.outer.Enter(TunnelStage::kBare);
      return opening;
    }
    Opening upgrade = upgrade_.ReadRequest(state.outer.head, input, peer, ready);
    if (upgrade.status != Opening::Status::kAccepted) return upgrade;
    state.outer.Enter(TunnelStage::kUpgraded);
    state.outer.head = {.start = static_cast<uint16_t>(upgrade.size)};
    return {.to_client = std::move(upgrade.to_client)};
  }

  Opening ReadAnswer(ProtocolState& opaque, std::string_view input) const override {
    auto& state = opaque.Edit<State>();
    if (state.outer.stage() == TunnelStage::kBare) return inner_.Answer(state.inner, input);
    if (state.outer.stage() == TunnelStage::kUpgraded) return ReadUpgradeAnswer(opaque, input);
    const Contents contents = Unwrap(Side::kUpstream, input);
    Opening answer = inner_.Answer(state.inner, contents.bytes);
    if (answer.status == Opening::Status::kNeedMore) {
      if (!contents.fault.empty()) return Malformed(contents.fault);
      return contents.closed ? Denial(opaque, "the upstream closed the WebSocket") : answer;
    }
    if (answer.status == Opening::Status::kPass) {
      const Contents::MessageEnd* end = contents.EndOf(answer.size);
      if (end == nullptr) return {};
      if (end->carried != answer.size) return Malformed("more follows a challenge");
      answer.size = end->wire;
      answer.to_client = input.substr(0, end->wire);
    } else if (answer.status == Opening::Status::kRefused) {
      answer.to_client = WithClose(answer.to_client, answer.reason);
    }
    return answer;
  }

  void Refuse(const ProtocolState& opaque, CloseReason reason, const Rejection& rejection,
              std::string& out) const override {
    const auto state = opaque.Get<State>();
    const std::string words = Inner::Refusal(state.inner, reason, rejection);
    out += state.outer.stage() == TunnelStage::kBare ? words : WithClose(words, reason);
  }

  [[nodiscard]] bool TalksBeforeAnswer(const ProtocolState& state) const override {
    return state.Get<State>().outer.stage() != TunnelStage::kUpgraded;
  }

  [[nodiscard]] size_t FirstPart(std::string_view greeting) const override {
    return greeting.starts_with("GET ") ? HttpHead::FindEnd(greeting, 0) : greeting.size();
  }

  void SetHeaders(const Headers& headers, std::string& greeting) const override {
    if (greeting.starts_with("GET ")) SetRequestHeaders(headers, greeting);
  }

  // Only before the upstream's first answer.
  void ForgetUpstream(ProtocolState& state) const override { state.Edit<State>().outer.head = {}; }

  [[nodiscard]] std::string_view Awaited(bool greeting) const override {
    return greeting ? "a whole CONNECT" : Protocol::Awaited(greeting);
  }

  void Ping(const ProtocolState& opaque, Side to, std::string& out) const override {
    const auto state = opaque.Get<State>();
    const bool own = BoundaryOf(state, Other(to)) == Boundary::kMessage;
    Write(state, to, own ? Inner::kOpcode : Opcode::kPing, own ? Inner::kPing : "", out);
  }

  Boundary Pong(ProtocolState& opaque, Side to, std::string_view ping,
                std::string& out) const override {
    // A bare stream's heartbeats have no answer.
    if (opaque.Get<State>().outer.stage() == TunnelStage::kBare) return Boundary::kMessage;
    const WebSocketHeader header = *WebSocketHeader::Read(ping);
    const bool control = header.is_control();
    Write(opaque.Get<State>(), to, control ? Opcode::kPong : Inner::kOpcode,
          control ? header.Payload(ping) : std::string(Inner::kPong), out);
    return control ? Boundary::kFrame : Boundary::kMessage;
  }

  std::string_view Message(const ProtocolState& opaque, std::string_view body,
                           std::string& out) const override {
    const auto state = opaque.Get<State>();
    if (state.outer.closing()) return "the WebSocket is closing";
    typename Inner::State scan{};
    if (Scan(scan, Side::kUpstream, body).kind == Piece::Kind::kError ||
        !Inner::AtFrameStart(scan, Side::kUpstream)) {
      return "a message must be whole frames of the protocol";
    }
    Write(state, Side::kClient, IsUtf8(body) ? Inner::kOpcode : Opcode::kBinary, body, out);
    return {};
  }

  void Farewell(const ProtocolState& opaque, Side to, Boundary at, CloseReason reason, Fault fault,
                std::string& out) const override {
    const auto state = opaque.Get<State>();
    Protocol::Farewell(opaque, to, at, reason, fault, out);
    if (const std::string words = Inner::Farewell(state.inner, reason);
        to == Side::kClient && at == Boundary::kMessage && !words.empty()) {
      Write(state, to, Inner::kOpcode, words, out);
    }
    if (state.outer.stage() == TunnelStage::kOpen) {
      Write(state, to, Opcode::kClose, ClosePayload(reason, fault), out);
    }
  }

  [[nodiscard]] Duration HeartbeatTimeout(const ProtocolState& state,
                                          Duration configured) const override {
    return Inner::HeartbeatTimeout(state.Get<State>().inner, configured);
  }

  [[nodiscard]] Duration UpstreamInterval(const ProtocolState& state,
                                          Duration configured) const override {
    return Inner::UpstreamInterval(state.Get<State>().inner, configured);
  }

 private:
  struct State {
    Envelope outer;
    typename Inner::State inner;
  };

  void ListMembers(ProtocolState& opaque, StateMembers& member) const override {
    auto& state = opaque.Edit<State>();
    state.outer.ListMembers(member);
    Inner::ListMembers(state.inner, member);
    member.Require(Inner::kMayGoBare || state.outer.stage() != TunnelStage::kBare);
  }

  // The request stays at the start of `input` until this accepts.
  Opening ReadInnerGreeting(State& state, std::string_view input, const Address& peer) const {
    const size_t head_size = std::min<size_t>(state.outer.head.start, input.size());
    const std::string_view frames = input.substr(head_size);
    const Contents contents = Unwrap(Side::kClient, frames, &state.outer.head.searched);
    Opening login = inner_.Greeting(state.inner, contents.bytes);
    if (login.status == Opening::Status::kNeedMore) {
      if (contents.closed) login = Malformed("it closed the WebSocket before its CONNECT");
      if (!contents.fault.empty()) login = Malformed(contents.fault);
    }
    // The message in which the greeting ends is taken whole.
    const Contents::MessageEnd* end = contents.EndOf(login.size);
    if (login.status == Opening::Status::kAccepted) {
      login.to_upstream.append(contents.bytes, login.size, end->carried - login.size);
      const Piece rest =
          Scan(state.inner, Side::kClient, std::string_view(login.to_upstream).substr(login.size));
      if (rest.kind == Piece::Kind::kError) login = Malformed(rest.payload);
    }
    if (login.status == Opening::Status::kRefused) {
      login.to_client = WithClose(login.to_client, login.reason);
    }
    if (login.status != Opening::Status::kAccepted) return login;

    state.outer.head = {};
    const Opening upgrade = upgrade_.ReadRequest(state.outer.head, input, peer, true);
    if (upgrade.status != Opening::Status::kAccepted) return Malformed("its request has changed");
    login.size = head_size + end->wire;
    const std::string carried = std::exchange(login.to_upstream, upgrade.to_upstream);
    if (contents.bytes.starts_with(carried)) {
      login.to_upstream += frames.substr(0, end->wire);
    } else {
      AppendWebSocketFrame(Inner::kOpcode, carried, true, login.to_upstream);
    }
    login.address = upgrade.address;
    login.headers = upgrade.headers;
    std::ranges::copy(upgrade.fields, std::back_inserter(login.fields));
    if (upgrade.identity) login.identity = upgrade.identity;
    return login;
  }

  Opening ReadUpgradeAnswer(ProtocolState& opaque, std::string_view input) const {
    auto& state = opaque.Edit<State>();
    Opening answer = upgrade_.ReadResponse(state.outer.head, input);
    if (answer.status == Opening::Status::kAccepted) {
      state.outer.Enter(TunnelStage::kOpen);
      state.outer.mask = 0;
      return {.status = Opening::Status::kPass, .size = answer.size};
    }
    if (answer.status == Opening::Status::kNeedMore || answer.reason != CloseReason::kDenied) {
      return answer;
    }
    Opening denial = Denial(opaque, answer.cause, !answer.backend_fault.empty());
    denial.backend_fault = answer.backend_fault;
    return denial;
  }

  Opening Denial(const ProtocolState& state, std::string_view cause, bool broken = false) const {
    Opening denial{
        .status = Opening::Status::kRefused, .reason = CloseReason::kDenied, .cause = cause};
    Refuse(state, broken ? CloseReason::kUpstreamClosed : CloseReason::kDenied, {},
           denial.to_client);
    return denial;
  }

  static std::string WithClose(std::string_view words, CloseReason reason) {
    std::string frames;
    if (!words.empty()) {
      AppendWebSocketFrame(IsUtf8(words) ? Inner::kOpcode : Opcode::kBinary, words, false, frames);
    }
    AppendWebSocketFrame(Opcode::kClose, ClosePayload(reason), false, frames);
    return frames;
  }

  static void Write(const State& state, Side to, Opcode opcode, std::string_view payload,
                    std::string& out) {
    if (state.outer.stage() == TunnelStage::kBare) {
      out += payload;
    } else if (!state.outer.closing()) {
      AppendWebSocketFrame(opcode, payload, to == Side::kUpstream, out);
    }
  }

  static Boundary BoundaryOf(const State& state, Side from) {
    const Envelope::Sender sender = state.outer.senders[from];
    if (sender.remaining != 0) return Boundary::kMidFrame;
    return !sender.fragmented && Inner::AtFrameStart(state.inner, from) ? Boundary::kMessage
                                                                        : Boundary::kFrame;
  }

  // The piece is filler unless `bytes` have part of a frame that is not a heartbeat.
  static Piece Scan(typename Inner::State& state, Side from, std::string_view bytes) {
    Piece all{.kind = Piece::Kind::kData, .role = Piece::Role::kFiller};
    while (!bytes.empty()) {
      const Piece piece = Inner::Step(state, from, bytes);
      if (piece.kind == Piece::Kind::kError) return piece;
      if (piece.role != Piece::Role::kFiller) all.role = piece.role;
      bytes.remove_prefix(piece.size);
    }
    return all;
  }

  static Piece Step(State& state, Side from, std::span<char> input) {
    if (state.outer.stage() == TunnelStage::kBare) {
      Piece piece = Inner::Step(state.inner, from, View(input));
      if (piece.role == Piece::Role::kFiller) piece.kind = Piece::Kind::kPing;
      return piece;
    }
    const bool at_start = BoundaryOf(state, from) == Boundary::kMessage;
    const Envelope::Part part = state.outer.Next(from, input, at_start ? &Inner::Beat : nullptr);
    if (part.piece.kind != Piece::Kind::kData) return part.piece;
    const uint32_t next_mask = ApplyMask(part.mask, part.payload);
    Piece piece = Scan(state.inner, from, View(part.payload));
    ApplyMask(part.mask, part.payload);
    if (piece.kind == Piece::Kind::kError) return piece;
    if (from == Side::kClient) state.outer.mask = next_mask;
    piece.size = part.piece.size;
    piece.boundary = BoundaryOf(state, from);
    return piece;
  }

  Inner inner_;
  Upgrade upgrade_;
};

}  // namespace idlegate::websocket
