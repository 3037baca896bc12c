// The bytes that clients and the backend say to each other, for each protocol.
#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <string_view>

namespace idlegate::bench {

struct Exchange {
  std::string request;
  std::string reply;
  // Of a reply with a time or a serial in it. `reply` is then its start, and this byte its end.
  std::optional<char> last_byte;
};

// Both ends know every byte in advance, so neither parses frames: the first byte of a request
// tells a heartbeat from a message.
class Script {
 public:
  // Throws on an unknown protocol or preset. `keep_alive` is MQTT's, in seconds.
  Script(std::string_view protocol, size_t message_size, int keep_alive);

  // A client's first request, which carries its identity.
  [[nodiscard]] std::string Greeting(size_t client) const;
  [[nodiscard]] std::string Welcome(std::string_view greeting) const;
  // Whether `bytes` hold a whole greeting or welcome.
  [[nodiscard]] bool IsWhole(std::string_view bytes) const;

  [[nodiscard]] const Exchange& heartbeat() const { return heartbeat_; }
  [[nodiscard]] const Exchange& message() const { return message_; }

 private:
  enum class Framing { kLine, kLength, kWebSocket, kMqtt, kTk103, kJt808 };

  Framing framing_ = Framing::kLine;
  int keep_alive_;
  Exchange heartbeat_;
  Exchange message_;
};

}  // namespace idlegate::bench
