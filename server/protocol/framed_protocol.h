// What `line` and `length` share: configured heartbeats, and one frame for each message.
#pragma once

#include "server/protocol/first_frame.h"
#include "server/protocol/framers.h"
#include "server/protocol/heartbeat_matcher.h"

namespace idlegate {

// `Framer` supplies Step(), which finds the next piece of one frame, and Frame(), which writes a
// message. They are not virtual because Step() runs once for every frame of bulk traffic.
template <typename Framer>
class FramedProtocol : public Protocol {
 public:
  Piece Next(ProtocolState& state, Side from, std::span<char> input) const final {
    if (!config().relayed()) return framer().Step(state[from], View(input));
    if (from == Side::kUpstream && config().heartbeat.forward) {
      return {.kind = Piece::Kind::kData, .boundary = Boundary::kMidFrame, .size = input.size()};
    }
    return JoinMessages(state[from], View(input), [this](FramerState& side, std::string_view rest) {
      return framer().Step(side, rest);
    });
  }

  std::string_view Message(const ProtocolState& state, std::string_view body,
                           std::string& out) const final {
    if (config().heartbeat.forward) {
      return "with heartbeat.forward the gateway cannot tell where the upstream's frames end";
    }
    return framer().Frame(state, body, out);
  }

 protected:
  [[nodiscard]] const HeartbeatMatcher& heartbeats() const { return heartbeats_; }

 private:
  friend Framer;

  explicit FramedProtocol(const SharedListenerConfig& config)
      : Protocol(config, FirstFrameTraits(*config)), heartbeats_(config->heartbeat) {}

  [[nodiscard]] const Framer& framer() const { return static_cast<const Framer&>(*this); }

  HeartbeatMatcher heartbeats_;
};

}  // namespace idlegate
