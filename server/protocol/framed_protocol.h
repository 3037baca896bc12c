// The base of protocols that have configured heartbeats and one frame for each message.
#pragma once

#include "server/protocol/first_frame.h"
#include "server/protocol/framing.h"
#include "server/protocol/heartbeat_matcher.h"
#include "server/protocol/state_members.h"

namespace idlegate {

// `Framer` supplies Step(), which finds the next piece of one frame, and Frame(), which writes a
// message. They are not virtual because Step() runs once for every frame of bulk traffic.
template <typename Framer, typename State>
class FramedProtocol : public Protocol {
 public:
  Piece Next(ProtocolState& opaque, Side from, std::span<char> input) const final {
    auto& state = opaque.Edit<State>();
    if (!config().relayed()) return framer().Step(state, from, View(input));
    if (from == Side::kUpstream && traits().opaque_upstream) {
      return {.kind = Piece::Kind::kData, .boundary = Boundary::kMidFrame, .size = input.size()};
    }
    return JoinMessages(state, View(input),
                        [&](std::string_view rest) { return framer().Step(state, from, rest); });
  }

  Piece NextOne(ProtocolState& opaque, Side from, std::span<char> input) const final {
    return framer().Step(opaque.Edit<State>(), from, View(input));
  }

  std::string_view Message(const ProtocolState& state, std::string_view body,
                           std::string& out) const final {
    if (traits().opaque_upstream) {
      return "with heartbeat.forward the gateway cannot tell where the upstream's frames end";
    }
    return framer().Frame(state.Get<State>(), body, out);
  }

 protected:
  [[nodiscard]] const HeartbeatMatcher& heartbeats() const { return heartbeats_; }

 private:
  friend Framer;

  explicit FramedProtocol(const SharedListenerConfig& config)
      : Protocol(config, TraitsFor(*config)), heartbeats_(config->heartbeat) {}

  static Traits TraitsFor(const ListenerConfig& config) {
    const HeartbeatConfig& heartbeat = config.heartbeat;
    const bool pings = heartbeat.ping && !heartbeat.pong_off && !heartbeat.forward;
    return {.greets = NeedsFirstFrame(config),
            .forwards_heartbeats = heartbeat.forward,
            .pings_client = pings,
            .pings_upstream = pings,
            .opaque_upstream = heartbeat.forward && !config.reconnect,
            .fin_ends_message = Framer::kFinEndsMessage};
  }

  [[nodiscard]] const Framer& framer() const { return static_cast<const Framer&>(*this); }

  HeartbeatMatcher heartbeats_;
};

}  // namespace idlegate
