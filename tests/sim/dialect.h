// Each protocol as a peer writes and reads it, with none of the gateway's own code.
#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "config/config.h"
#include "server/protocol/protocol.h"
#include "tests/sim/random.h"

namespace idlegate::sim {

enum class ProtocolKind : uint8_t { kRaw, kLine, kLength, kWebSocket, kMqtt };
inline constexpr auto kProtocolNames = EnumWords("raw", "line", "length", "websocket", "mqtt");

struct Message {
  std::vector<std::string> frames;
  std::string body;  // As an event gives it.
  std::string echo;  // As an echo returns it.
};

struct Frame {
  enum class Kind : uint8_t { kIncomplete, kData, kPing, kPong, kFarewell };

  Kind kind = Kind::kIncomplete;
  size_t size = 0;
  int tag = 0;  // Of a heartbeat. The gateway's own pings have 0.
};

struct Dialect {
  [[nodiscard]] bool greets() const {
    return protocol == ProtocolKind::kWebSocket || protocol == ProtocolKind::kMqtt;
  }
  // Only where the protocol greets.
  [[nodiscard]] std::string Greeting() const;
  [[nodiscard]] std::string Answer() const;
  // The first message, where that names the client or goes to the hook.
  [[nodiscard]] Message Login() const;
  // The size of a whole greeting or answer at the start of `input`, or 0.
  [[nodiscard]] size_t OpeningSize(std::string_view input) const;

  [[nodiscard]] Message Data(Side from, size_t size, Random& random) const;
  [[nodiscard]] std::string Heartbeat(Side from, Frame::Kind kind, int tag) const;
  [[nodiscard]] Frame Scan(std::string_view input) const;

  ProtocolKind protocol = ProtocolKind::kLine;
  int keep_alive_seconds = 0;
  bool logs_in = false;
  std::string name;  // The client's.
};

}  // namespace idlegate::sim
