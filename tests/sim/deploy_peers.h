// The clients and backends of the simulated deploys. They speak in numbered messages.
#pragma once

#include <deque>
#include <optional>
#include <string>
#include <vector>

#include "tests/sim/dialect.h"
#include "tests/sim/fake_socket.h"

namespace idlegate::sim::deploy {

// One peer's end of a connection, which reads and writes in pieces of any size.
class Wire {
 public:
  Wire(FakeSocket& its_socket, ProtocolKind protocol, Side side)
      : socket(&its_socket), protocol_(protocol), side_(side) {}

  // A WebSocket's Close has the text "CLOSE" and its code, and an HTTP head the text "HEAD".
  void Say(const std::string& text, Random& random);
  void SayRaw(const std::string& bytes) { output_ += bytes; }
  void SayClose(int code);
  // Returns the whole messages that it has now read.
  std::vector<std::string> Exchange(Random& random);
  [[nodiscard]] bool said_all() const { return output_.empty(); }
  [[nodiscard]] bool inside_message() const { return !input_.empty() || !fragments_.empty(); }

  FakeSocket* socket;

 private:
  void SayWebSocketFrame(int first_byte, const std::string& payload);
  std::optional<std::string> TakeMessage();
  std::optional<std::string> TakeWebSocketMessage();
  [[nodiscard]] std::string TrackerFrame(const std::string& text) const;
  std::optional<std::string> TakeTrackerMessage();

  ProtocolKind protocol_;
  const Speech& speech_ = Dialect{protocol_}.speech();
  Side side_;
  bool upgraded_ = false;
  std::string input_;
  std::string fragments_;
  std::string output_;
};

// "NUMBER:" and filler that depends on the number, so that a cut or mixed message shows.
std::string Numbered(size_t number, size_t size);
// Throws Violation for anything else.
size_t NumberOf(const std::string& text);

}  // namespace idlegate::sim::deploy
