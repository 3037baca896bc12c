// Sessions that release 0.1 hands over in the middle of a frame or of an opening exchange.
#include "server/handoff/format_1.h"

#include <doctest/doctest.h>

#include "config/names.h"
#include "server/protocol/protocols.h"

namespace idlegate::handoff {
namespace {

struct Resumed {
  Resumed(const ListenerConfig& config, format_1::Framer client, format_1::Framer upstream = {})
      : protocol(Protocol::For(std::make_shared<ListenerConfig>(config))),
        state(protocol->Restore(format_1::TagFraming(config.protocol->name, {{client, upstream}}))
                  .value()) {}

  Piece Next(Side from, std::string bytes) {
    input = std::move(bytes);
    return protocol->Next(state, from, input);
  }

  std::unique_ptr<const Protocol> protocol;
  ProtocolState state;
  std::string input;
};

TEST_CASE("format 1: a line goes on from inside its delimiter, and keeps its ending") {
  Resumed session({.protocol = FindProtocol("line")}, {.flags = {1, 1, 1}});
  std::string sent;
  session.protocol->Message(session.state, "a", sent);
  CHECK(sent == "a\n");
  CHECK(session.Next(Side::kClient, "\n").trim == 2);
  CHECK(session.Next(Side::kUpstream, "\n").trim == 1);
}

TEST_CASE("format 1: MQTT keeps its place, its version and both keep-alives") {
  Resumed session({.protocol = FindProtocol("mqtt")}, {2, 10, {5, 1}}, {0, 60, {5, 1, 1}});
  CHECK(session.Next(Side::kClient, "ab\xC0").size == 2);
  CHECK(session.protocol->HeartbeatTimeout(session.state, kOff) == std::chrono::seconds(15));
  CHECK(session.protocol->UpstreamInterval(session.state, kOff) == std::chrono::seconds(60));
  std::string sent;
  session.protocol->Farewell(session.state, Side::kClient, Boundary::kMessage,
                             CloseReason::kShutdown, Fault::kNone, sent);
  CHECK(sent == "\xE0\x01\x8B");
}

TEST_CASE("format 1: a served WebSocket goes on from inside a masked character of a fragment") {
  Resumed session({.protocol = FindProtocol("websocket"), .messages = Messages::kEcho},
                  {1, 0x01010101, {0b11001, 1}});
  const Piece piece = session.Next(Side::kClient, "\xAD");
  CHECK(piece.payload == "\xAC");
  CHECK(piece.boundary == Boundary::kFrame);
}

TEST_CASE("format 1: an upgrade goes on after an interim response, and inside a refusal") {
  const ListenerConfig relay{.protocol = FindProtocol("websocket")};
  const std::string answer = "HTTP/1.1 100 Go\r\n\r\nHTTP/1.1 101 Up\r\nUpgrade: websocket\r\n\r\n";
  Resumed waiting(relay, {}, {30, 19});
  CHECK(waiting.protocol->ReadAnswer(waiting.state, answer).to_client == answer);

  Resumed refused(relay, {}, {3, 0, {0b10, 0, 1}});
  CHECK(refused.Next(Side::kUpstream, "ab").kind == Piece::Kind::kData);
  CHECK(refused.Next(Side::kUpstream, "c").kind == Piece::Kind::kLast);
}

}  // namespace
}  // namespace idlegate::handoff
