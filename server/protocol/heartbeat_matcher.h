// Tells a configured `ping` or `pong` from data, and writes them.
#pragma once

#include <bitset>
#include <string>
#include <string_view>

#include "config/config.h"
#include "server/protocol/protocol.h"

namespace idlegate {

class HeartbeatMatcher {
 public:
  // `config` must outlive it.
  explicit HeartbeatMatcher(const HeartbeatConfig& config);

  [[nodiscard]] bool empty() const { return !config_.ping && !config_.pong; }

  // Returns kPing, kPong, kPingOrPong or kData.
  [[nodiscard]] Piece::Kind Classify(std::string_view body) const {
    return RulesOut(body) ? Piece::Kind::kData : Compare(body);
  }
  // Whether some heartbeat is `start` or begins with it.
  [[nodiscard]] bool CouldBegin(std::string_view start) const;

  // Needs a configured ping.
  void AppendPing(std::string& out) const;
  // Returns false, and writes nothing, if pings go unanswered.
  bool AppendPong(std::string_view ping, std::string& out) const;

 private:
  // Most data differs from every heartbeat in its first byte, which saves the comparison.
  [[nodiscard]] bool RulesOut(std::string_view start) const {
    return !start.empty() && !first_bytes_[static_cast<uint8_t>(start.front())];
  }
  [[nodiscard]] Piece::Kind Compare(std::string_view body) const;

  const HeartbeatConfig& config_;
  std::bitset<256> first_bytes_;
};

}  // namespace idlegate
