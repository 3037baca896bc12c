// Seeded conversations in each protocol, which between them use every member of its state.
#pragma once

#include <initializer_list>
#include <random>
#include <string>
#include <vector>

#include "tests/protocol/conversation.h"
#include "tests/protocol/websocket_samples.h"

namespace idlegate::testing {

struct RandomCase {
  ListenerConfig config;
  Streams streams;
};

class RandomStreams {
 public:
  explicit RandomStreams(unsigned seed) : random_(seed) {}

  std::vector<RandomCase> OneOfEach() {
    return {Raw(), Line(), Length(), WebSocket(), RefusedUpgrade(), Mqtt()};
  }

 private:
  using Parts = std::initializer_list<std::string>;

  bool Flag() { return random_() % 2 == 0; }
  std::string OneOf(Parts parts) { return parts.begin()[random_() % parts.size()]; }
  std::string Some(Parts parts) {
    std::string stream;
    for (size_t count = random_() % 8; count > 0; --count) stream += OneOf(parts);
    return stream;
  }
  Messages RelayOrEcho() { return Flag() ? Messages::kRelay : Messages::kEcho; }

  RandomCase Raw() { return {{.protocol = FindProtocol("raw")}, {Some({"a", "\n"}), Some({"b"})}}; }

  RandomCase Line() {
    const ListenerConfig config{.protocol = FindProtocol("line"),
                                .messages = RelayOrEcho(),
                                .heartbeat = {.ping = Text("PING"), .pong = Text("PONG")},
                                .line_delimiter = OneOf({"", "##;"})};
    const Parts parts{"PING", "PING\n", "PING\r\n", "PING##;", "a", "\r", "\n", "#", "##;"};
    return {config, {Some(parts), Some(parts)}};
  }

  RandomCase Length() {
    const ListenerConfig config{.protocol = FindProtocol("length"),
                                .messages = RelayOrEcho(),
                                .heartbeat = {.ping = Text("\1P"), .pong = Text("\1Q")},
                                .length = {.size = 1}};
    const Parts parts{"\1P", "\1Q", "\3x\1P", Hex("00")};
    return {config, {Some(parts), Some(parts)}};
  }

  std::string WebSocketFrames(std::string (*frame)(int, std::string_view)) {
    const std::string euro = "\xE2\x82\xAC";
    const std::string fragments =
        frame(0x01, euro.substr(0, 1)) + frame(0x89, "?") + frame(0x80, euro.substr(1));
    const std::string frames = Some({frame(0x81, "five " + euro), frame(0x82, "\xFF\x89"),
                                     frame(0x89, ""), frame(0x8A, ""), fragments});
    return frames + OneOf({"", "", frame(0x88, ""), frame(0xC2, "z"), frame(0x81, "a\xFF")});
  }

  RandomCase WebSocket() {
    return {
        {.protocol = FindProtocol("websocket"), .messages = RelayOrEcho()},
        {UpgradeRequest() + WebSocketFrames(Masked),
         OneOf({UpgradeResponse(), kInterim + UpgradeResponse("Sec-WebSocket-Extensions: z\r\n")})
             .append(WebSocketFrames(Unmasked))}};
  }

  RandomCase RefusedUpgrade() {
    const std::string start = Some({kInterim}) + "HTTP/1.1 403 No\r\n";
    return {
        WebSocketRelay(),
        {UpgradeRequest(), start + OneOf({"\r\nuntil the close", "Content-Length: 4\r\n\r\nfour",
                                          "Transfer-Encoding: chunked\r\n\r\n"
                                          "10;a\r\nsixteen\n\n\n bytes\r\n0\r\nA: b\r\n\r\n"})}};
  }

  RandomCase Mqtt() {
    RandomCase made{{.protocol = FindProtocol("mqtt")},
                    {Hex("100d 00044d515454 04 02 000a 000161"), Hex("20020000")}};
    if (Flag()) made.config.heartbeat.upstream_interval = std::chrono::seconds(60);
    if (Flag()) {
      made.streams = {Hex("100e 00044d515454 05 02 000a 00 000161"), Hex("2006 0000 03 13001e")};
    }
    const std::string publish = Hex("3007 000174 c000 d000");
    made.streams.client += Some({publish, Hex("c000")});
    made.streams.upstream += Some({publish, Hex("d000")});
    (Flag() ? made.streams.client : made.streams.upstream) +=
        OneOf({"", Hex("e000"), Hex("e00100")});
    return made;
  }

  static constexpr const char* kInterim = "HTTP/1.1 100 Continue\r\n\r\n";

  std::minstd_rand random_;
};

}  // namespace idlegate::testing
