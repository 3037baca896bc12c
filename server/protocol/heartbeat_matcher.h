// Tells the configured heartbeats from data, and writes them.
#pragma once

#include <bitset>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.h"
#include "server/protocol/frame_pattern.h"
#include "server/protocol/protocol.h"

namespace idlegate {

class HeartbeatMatcher {
 public:
  explicit HeartbeatMatcher(const HeartbeatConfig& config);

  [[nodiscard]] bool empty() const { return rules_.empty(); }

  // Sets a piece's `kind`, to kPing, kPong, kPingOrPong or kData, and its `crosses`.
  [[nodiscard]] Piece Classify(Side from, std::string_view body) const {
    return RulesOut(from, body) ? Piece{.kind = Piece::Kind::kData} : Compare(from, body);
  }
  // Whether some heartbeat is `start` or begins with it.
  [[nodiscard]] bool CouldBegin(Side from, std::string_view start) const;

  // Needs a configured ping that is not a regex.
  void AppendPing(std::string& out) const;
  // Returns false, and writes nothing, if this ping, or this message, goes unanswered.
  bool AppendPong(Side from, std::string_view ping, std::string& out) const;

 private:
  struct Rule {
    [[nodiscard]] bool PingsFrom(Side side) const;
    [[nodiscard]] bool PongsFrom(Side side) const;

    std::optional<FramePattern> ping;
    std::optional<FramePattern> pong;
    Pinger from;
    bool data;
  };

  // Most data differs from every heartbeat in its first byte, which saves the comparison.
  [[nodiscard]] bool RulesOut(Side from, std::string_view start) const {
    return !start.empty() && !first_bytes_[from][static_cast<uint8_t>(start.front())];
  }
  [[nodiscard]] Piece Compare(Side from, std::string_view body) const;

  std::vector<Rule> rules_;
  bool crossing_;
  PerSide<std::bitset<256>> first_bytes_;
};

// The entry of `heartbeat.between_frames` that `input` starts with, as a piece. It is kNeedMore if
// `input` may be the start of one, and kData if it is not.
Piece FindBetweenFrames(const HeartbeatConfig& config, Side from, std::string_view input);

}  // namespace idlegate
