// The base of protocols that have one frame for each message, and no opening exchange of their own.
#pragma once

#include "server/protocol/first_frame.h"
#include "server/protocol/framing.h"
#include "server/protocol/heartbeat_matcher.h"
#include "server/protocol/state_members.h"

namespace idlegate {

// `Framer` supplies these. They are not virtual because Step() runs once for every frame.
//
//   Piece Step(State&, Side, input)              The next piece of one frame. Between two frames a
//                                                state of zeros must do as well as the true one.
//   bool AtFrameStart(const State&, Side)
//   string_view Frame(const State&, body, out)   Writes a message, unless `whole_frames` is set.
//   void Describe(FirstFrame&)                   Adds what only the framer knows, if anything.
template <typename Framer, typename State>
class FramedProtocol : public Protocol {
 public:
  Piece Next(ProtocolState& opaque, Side from, std::span<char> input) const final {
    auto& state = opaque.Edit<State>();
    if (!config().relayed()) return Serve(state, View(input));
    if (from == Side::kUpstream && traits().opaque_upstream) {
      return {.kind = Piece::Kind::kData, .boundary = Boundary::kMidFrame, .size = input.size()};
    }
    return JoinMessages(state, View(input),
                        [&](std::string_view rest) { return Cut(state, from, rest); });
  }

  Piece NextOne(ProtocolState& opaque, Side from, std::span<char> input) const final {
    return Cut(opaque.Edit<State>(), from, View(input));
  }

  Opening ReadGreeting(ProtocolState& opaque, std::string_view input, const Address&,
                       bool) const final {
    auto state = opaque.Get<State>();
    const auto cut = [&](std::string_view rest) { return Cut(state, Side::kClient, rest); };
    const auto describe = [this](FirstFrame& frame) { framer().Describe(frame); };
    Opening opening = first_frame_.Find(input, cut, describe);
    if (opening.status != Opening::Status::kAccepted || opening.size == 0) return opening;
    // The login is taken out of the stream.
    opaque.Edit<State>() = state;
    Acknowledge(opaque, opening.frame, opening.to_client);
    return opening;
  }

  std::string_view Message(const ProtocolState& state, std::string_view body,
                           std::string& out) const final {
    if (traits().opaque_upstream) {
      return "with heartbeat.forward the gateway cannot tell where the upstream's frames end";
    }
    if (!config().whole_frames) return framer().Frame(state.Get<State>(), body, out);
    if (!IsWholeFrames(body)) return "with whole_frames, a message must be whole frames";
    out += body;
    return {};
  }

  void Acknowledge(ProtocolState& state, std::string_view message,
                   std::string& out) const override {
    if (traits().acknowledges) Pong(state, Side::kClient, message, out);
  }

  static void Describe(FirstFrame&) {}

 protected:
  [[nodiscard]] const HeartbeatMatcher& heartbeats() const { return heartbeats_; }

  static Traits TraitsFor(const ListenerConfig& config) {
    const HeartbeatConfig& heartbeat = config.heartbeat;
    const bool has_rules = heartbeat.has_rules() || config.protocol->has_own_heartbeats;
    const bool pings =
        heartbeat.ping && !IsRegex(heartbeat.match) && !heartbeat.pong_off && !heartbeat.forward;
    return {.greets = NeedsFirstFrame(config),
            .forwards_heartbeats = heartbeat.forward,
            .pings_client = pings,
            .pings_upstream = pings && !has_rules,
            .passes_pings = has_rules,
            .opaque_upstream = heartbeat.forward && !config.reconnect && !has_rules,
            .fin_ends_message = Framer::kFinEndsMessage,
            .hears_any_byte = config.passes_stray_bytes,
            .acknowledges = std::ranges::any_of(heartbeat.rules, &HeartbeatRule::data)};
  }

 private:
  friend Framer;

  explicit FramedProtocol(const SharedListenerConfig& config)
      : FramedProtocol(config, TraitsFor(*config)) {}
  FramedProtocol(const SharedListenerConfig& config, const Traits& traits)
      : Protocol(config, traits), heartbeats_(config->heartbeat), first_frame_(*config) {}

  [[nodiscard]] const Framer& framer() const { return static_cast<const Framer&>(*this); }

  Piece Cut(State& state, Side from, std::string_view input) const {
    if (has_between_frames_ && framer().AtFrameStart(state, from)) {
      const Piece beat = FindBetweenFrames(config().heartbeat, from, input);
      if (beat.kind != Piece::Kind::kData) return beat;
    }
    return framer().Step(state, from, input);
  }

  Piece Serve(State& state, std::string_view input) const {
    Piece piece = Cut(state, Side::kClient, input);
    if (config().whole_frames && piece.kind == Piece::Kind::kData) {
      piece.payload = input.substr(0, piece.size);
      piece.trim = 0;
    }
    return piece;
  }

  [[nodiscard]] bool IsWholeFrames(std::string_view bytes) const {
    State state{};
    Piece piece;
    for (; !bytes.empty(); bytes.remove_prefix(piece.size)) {
      piece = Cut(state, Side::kUpstream, bytes);
      if (piece.size == 0 && piece.kind != Piece::Kind::kData) return false;
    }
    return piece.boundary == Boundary::kMessage;
  }

  HeartbeatMatcher heartbeats_;
  FirstFrameReader first_frame_;
  bool has_between_frames_ = !config().heartbeat.between_frames.empty();
};

}  // namespace idlegate
