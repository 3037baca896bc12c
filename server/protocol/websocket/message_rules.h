// What a WebSocket's short messages mean to the gateway: a heartbeat, or a negotiated deadline.
#pragma once

#include <atomic>
#include <optional>

#include "config/regex.h"
#include "server/protocol/heartbeat_matcher.h"
#include "server/protocol/websocket/frame.h"

namespace idlegate::websocket {

class MessageRules {
 public:
  // `config` must outlive it.
  explicit MessageRules(const HeartbeatConfig& config);

  [[nodiscard]] bool empty() const { return matcher_.empty() && !negotiated_; }

  // Returns nothing if the frame that `input` starts with is data, and kNeedMore while it could
  // still be more than that. An upstream's announcement sets `deadline_ms`; 0 is none.
  [[nodiscard]] std::optional<Piece> Read(Side from, const WebSocketHeader& header,
                                          std::string_view input, uint32_t& deadline_ms) const;
  // The payload that answers `ping`, if there is one.
  [[nodiscard]] std::optional<std::string> Answer(Side from, Opcode opcode,
                                                  std::string_view ping) const;

  // A client that polls first is told its deadline in an HTTP response, on another connection. The
  // longest that any was told stands for them all, so that none is closed early.
  void ReadResponse(std::string_view start_of_body) const;
  [[nodiscard]] uint32_t announced_ms() const { return announced_ms_; }

 private:
  [[nodiscard]] std::optional<uint32_t> FindDeadline(std::string_view start) const;

  const HeartbeatConfig& config_;
  HeartbeatMatcher matcher_;
  std::optional<Regex> negotiated_;
  mutable std::atomic<uint32_t> announced_ms_ = 0;
};

}  // namespace idlegate::websocket
