// Drives a protocol as a session does, and writes down what it found in a form that must not depend
// on how the stream was split. The unit tests and the fuzzer share it.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <vector>

#include "server/protocol/protocol.h"
#include "server/protocol/protocols.h"

namespace idlegate::testing {

// Entries are "data:BYTES" on a relay and "message:BODY" or "stray:BYTES" on a server;
// "ping:ANSWER", "either:ANSWER" and "pong"; "last" on a relay and "last:ANSWER" on a server; and
// "malformed", "bad text" or "too big".
using Transcript = std::vector<std::string>;

// Gives the size of each read.
using Splitter = std::function<size_t()>;

inline size_t InOneRead() { return std::string::npos; }

struct Streams {
  std::string client;
  std::string upstream;
};

class Conversation {
 public:
  explicit Conversation(const ListenerConfig& listener);

  // Both take the opening exchange from the front of `stream`.
  Opening Greet(std::string_view& stream, const Splitter& split = InOneRead);
  Opening Answer(std::string_view& stream, const Splitter& split = InOneRead);
  // Reads `stream` to its end, a last frame or an error. On a relay, what is still held is data.
  // Throws std::logic_error if the framer breaks its contract.
  Transcript Read(Side from, std::string_view stream, const Splitter& split = InOneRead);
  // Reads both streams from their openings on, and adds what the gateway would then send.
  Transcript Run(const Streams& streams, const Splitter& split = InOneRead);

  Piece Next(Side from, std::string bytes) { return protocol->Next(state, from, bytes); }
  [[nodiscard]] std::string Ping(Side to) const;
  // Returns the frame, or "refused".
  [[nodiscard]] std::string Message(std::string_view body) const;
  [[nodiscard]] std::string Refuse(CloseReason reason) const;
  [[nodiscard]] std::string Farewell(Side to, CloseReason reason, Fault fault = Fault::kNone,
                                     Boundary at = Boundary::kMessage) const;

  std::shared_ptr<const ListenerConfig> config;
  std::shared_ptr<const Protocol> protocol;
  ProtocolState state{};
  Address peer = *Address::Parse("192.0.2.1", 4711);
  bool ready = true;
  bool restores_each_read = false;  // The state is saved and restored, as in a takeover.
  bool saw_data = false;            // Some piece would have restarted the idle clock.
  std::string passed;               // What came before the opening frame.

 private:
  void AfterRead();
  Opening Open(std::string_view& stream, const Splitter& split,
               const std::function<Opening(std::string_view)>& step);
  // Returns false if the stream ends with this piece.
  bool Record(Side from, const Piece& piece, std::string_view bytes, Transcript& transcript);

  std::string message_;
  PerSide<bool> mid_frame_{};
};

BytePattern Text(std::string_view text);
// Pairs of digits or `??`, with any spaces between them.
BytePattern HexPattern(std::string_view hex);
inline std::string Hex(std::string_view hex) { return HexPattern(hex).bytes; }

}  // namespace idlegate::testing
