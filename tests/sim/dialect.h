// The protocol of one visit, and what its peers say in their opening.
#pragma once

#include <string>
#include <string_view>

#include "tests/sim/speech/speech.h"

namespace idlegate::sim {

enum class ProtocolKind : uint8_t {
  kRaw,
  kLine,
  kLength,
  kWebSocket,
  kMqtt,
  kLineRules,
  kVarint,
  kNats,
  kStomp,
  kWebSocketRules,
  kStompInWebSocket,
  kMqttInWebSocket,
  kJt808,
  kGt06,
  kTeltonika,
  kH02,
  kTk103,
  kQueclink,
  kDtu,
  kLast = kDtu,
};

struct Dialect {
  [[nodiscard]] const Speech& speech() const;
  [[nodiscard]] const Manners& manners() const { return speech().manners; }
  [[nodiscard]] bool greets() const { return manners().opening_steps != 0; }

  ProtocolKind protocol = ProtocolKind::kLine;
  int keep_alive_seconds = 0;
  bool logs_in = false;
  bool relayed = true;
  std::string name;  // The client's.
};

}  // namespace idlegate::sim
