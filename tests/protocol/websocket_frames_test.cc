// The framing rules of RFC 6455. Numbers are its sections.
#include "server/protocol/websocket/frame.h"
#include "tests/protocol/any_split.h"
#include "tests/protocol/websocket_samples.h"

namespace idlegate::testing {
namespace {

Transcript Served(std::string_view stream) { return FromClient(WebSocketServer(), stream); }
Transcript Relayed(std::string_view stream) { return FromClient(WebSocketRelay(), stream); }

void CheckBothModesFail(std::string_view stream, const char* fault = "malformed") {
  CHECK(Served(stream).back() == fault);
  CHECK(Relayed(stream).back() == fault);
}

std::string CloseBody(unsigned code, std::string_view reason = {}) {
  return std::string{static_cast<char>(code >> 8), static_cast<char>(code)}.append(reason);
}

TEST_CASE("WebSocket 5.7: the examples of the RFC") {
  CHECK(Served(Hex("8185 37fa213d 7f9f4d5158")) == Transcript{"message:Hello"});
  CHECK(Served(Hex("8985 37fa213d 7f9f4d5158")) == Transcript{"ping:" + Hex("8a05") + "Hello"});
  const Conversation talk(WebSocketServer());
  CHECK(talk.Message("Hello") == Hex("8105") + "Hello");
  CHECK(talk.Message(std::string(256, '\xFF')).starts_with(Hex("827e0100")));
  CHECK(talk.Message(std::string(65536, '\xFF')).starts_with(Hex("827f0000000000010000")));
}

TEST_CASE("WebSocket 5.2: each form of length is read and written") {
  for (const size_t size : {0, 1, 125, 126, 127, 65535, 65536}) {
    std::string body(size, 'x');
    for (size_t at = 0; at < size; at += 7) body[at] = static_cast<char>(at);
    const std::string frame = Masked(0x82, body);
    Conversation talk(WebSocketServer());
    CHECK(Read(talk, Side::kClient, frame) == Transcript{"message:" + body});
    std::string echo;
    talk.protocol->Echo(talk.state, body, echo);
    CHECK(echo == Unmasked(0x82, body));
    CHECK(Relayed(frame + Masked(0x8A)) == Transcript{"data:" + frame, "pong"});
  }
}

TEST_CASE("WebSocket 5.2: a length has its shortest form and no top bit") {
  const std::string padded = Hex("81fe0001 00000000 61");
  CHECK(Served(padded) == Transcript{"malformed"});
  CHECK(Relayed(padded) == Transcript{"data:" + padded});
  CheckBothModesFail(Hex("82ff 8000000000000000 00000000"));
}

TEST_CASE("WebSocket 5.1: clients mask and servers do not") {
  CheckBothModesFail(Unmasked(0x81, "a"));
  Conversation talk = Upgraded();
  CHECK(talk.Ping(Side::kClient) == Hex("8900"));
  CHECK(talk.Ping(Side::kUpstream).starts_with(Hex("8980")));
  CHECK(talk.Ping(Side::kUpstream) + talk.Ping(Side::kUpstream) !=
        talk.Ping(Side::kUpstream) + talk.Ping(Side::kUpstream));
  const std::string pong = talk.Read(Side::kUpstream, Unmasked(0x89, "abcde")).at(0).substr(5);
  CHECK(pong.starts_with(Hex("8a85")));
  CHECK(WebSocketHeader::Read(pong)->Payload(pong) == "abcde");
  CHECK(Read(talk, Side::kUpstream, Masked(0x81, "a")) == Transcript{"malformed"});
}

TEST_CASE("WebSocket 5.2: reserved opcodes fail, and so do reserved bits with no extension") {
  for (const int opcode : {3, 4, 5, 6, 7, 11, 12, 13, 14, 15}) {
    CheckBothModesFail(Masked(0x80 | opcode));
  }
  for (int bits = 1; bits < 8; ++bits) CheckBothModesFail(Masked(0x81 | bits << 4, "a"));

  Conversation talk = Upgraded("Sec-WebSocket-Extensions: permessage-deflate\r\n");
  const std::string compressed = Hex("f248cdc9c90700");
  CHECK(Read(talk, Side::kUpstream, Unmasked(0xC1, compressed)) ==
        Transcript{"data:" + Unmasked(0xC1, compressed)});
  CHECK(Read(talk, Side::kClient, Masked(0xC1, compressed) + Masked(0xC9)) ==
        Transcript{"data:" + Masked(0xC1, compressed), "malformed"});
}

TEST_CASE("WebSocket 5.4: fragments join, with control frames between them") {
  const std::string first = Masked(0x01, "He");
  const std::string rest = Masked(0x00) + Masked(0x80, "llo");
  const std::string stream = first + Masked(0x89, "?") + Masked(0x8A, "!") + rest;
  const std::string answer = "ping:" + Unmasked(0x8A, "?");
  CHECK(Served(stream) == Transcript{answer, "pong", "message:Hello"});
  CHECK(Relayed(stream) == Transcript{"data:" + first, answer, "pong", "data:" + rest});

  Conversation talk = Upgraded();
  CHECK(talk.Next(Side::kUpstream, Hex("0102 61")).boundary == Boundary::kMidFrame);
  CHECK(talk.Next(Side::kUpstream, "b").boundary == Boundary::kFrame);
  CHECK(talk.Next(Side::kUpstream, Unmasked(0x80)).boundary == Boundary::kMessage);
}

TEST_CASE("WebSocket 5.4: a continuation needs a start, and a message must end before the next") {
  CheckBothModesFail(Masked(0x80, "a"));
  CheckBothModesFail(Masked(0x81, "a") + Masked(0x00, "b"));
  CheckBothModesFail(Masked(0x01, "a") + Masked(0x81, "b"));
  CheckBothModesFail(Masked(0x02, "a") + Masked(0x02, "b"));
}

TEST_CASE("WebSocket 5.5: control frames are whole, and hold at most 125 bytes") {
  const std::string most(125, '\xFE');
  CHECK(Served(Masked(0x89, most)) == Transcript{"ping:" + Unmasked(0x8A, most)});
  for (const int opcode : {8, 9, 10}) {
    CheckBothModesFail(Masked(opcode));
    CheckBothModesFail(Masked(0x80 | opcode, CloseBody(1000, std::string(124, 'a'))));
  }
}

TEST_CASE("WebSocket 5.5.1, 7.4: a Close is answered with its own code, if that is valid") {
  CHECK(Served(Masked(0x88)) == Transcript{"last:" + Unmasked(0x88)});
  for (const unsigned code : {1000, 1001, 1002, 1003, 1007, 1011, 1014, 3000, 4999}) {
    const std::string body = CloseBody(code, "why");
    CHECK(Served(Masked(0x01, "a") + Masked(0x88, body)) ==
          Transcript{"last:" + Unmasked(0x88, body)});
    CHECK(Relayed(Masked(0x88, body)) == Transcript{"data:" + Masked(0x88, body), "last"});
  }
  for (const unsigned code : {0, 999, 1004, 1005, 1006, 1015, 1016, 2999, 5000, 65535}) {
    CheckBothModesFail(Masked(0x88, CloseBody(code)));
  }
  CheckBothModesFail(Masked(0x88, "a"));
  CheckBothModesFail(Masked(0x88, CloseBody(1000, Hex("eda080"))), "bad text");
}

TEST_CASE("WebSocket 5.5.1: nothing follows a Close") {
  Conversation talk = Upgraded();
  Read(talk, Side::kUpstream, Unmasked(0x88));
  CHECK(Read(talk, Side::kClient, Masked(0x89)) == Transcript{"ping:"});
  CHECK(talk.Ping(Side::kClient).empty());
  CHECK(talk.Message("a") == "refused");
  CHECK(talk.Farewell(Side::kClient, CloseReason::kShutdown).empty());
  CHECK(talk.Farewell(Side::kUpstream, CloseReason::kShutdown).starts_with('\x88'));
}

TEST_CASE("WebSocket 8.1: text is UTF-8 across fragments, and fails at the first bad byte") {
  const std::string smile = Hex("f09f9880");
  CHECK(Served(Masked(0x01, Hex("f0")) + Masked(0x00, Hex("9f98")) + Masked(0x80, Hex("80"))) ==
        Transcript{"message:" + smile});
  CHECK(Served(Masked(0x81, Hex("f09f98"))) == Transcript{"bad text"});
  CHECK(Served(Masked(0x01, Hex("f0")) + Masked(0x80)) == Transcript{"bad text"});
  CHECK(Served(Masked(0x81, Hex("f490") + "never sent").substr(0, 8)) == Transcript{"bad text"});
  CHECK(Served(Masked(0x82, "\xFF")) == Transcript{"message:\xFF"});
}

TEST_CASE("WebSocket 10.4: a frame over max_message is refused on its header") {
  ListenerConfig config = WebSocketServer();
  config.limits.max_message = 3;
  CHECK(FromClient(config, Masked(0x81, "abc") + Masked(0x81, "abcd").substr(0, 6)) ==
        Transcript{"message:abc", "too big"});
}

TEST_CASE("WebSocket: a verdict sends both sides a Close with the reason") {
  ListenerConfig config = WebSocketRelay();
  config.goodbye = "bye";
  const Conversation talk = Upgraded("", config);
  const auto close = [&](CloseReason reason, Fault fault = Fault::kNone) {
    return talk.Farewell(Side::kClient, reason, fault, Boundary::kFrame).substr(2);
  };
  CHECK(close(CloseReason::kHeartbeatTimeout) == CloseBody(1001, "heartbeat_timeout"));
  CHECK(close(CloseReason::kKicked) == CloseBody(1008, "kicked"));
  CHECK(close(CloseReason::kProtocolError, Fault::kMalformed) == CloseBody(1002, "protocol_error"));
  CHECK(close(CloseReason::kProtocolError, Fault::kBadText) == CloseBody(1007, "protocol_error"));
  CHECK(close(CloseReason::kProtocolError, Fault::kTooBig) == CloseBody(1009, "protocol_error"));
  CHECK(talk.Farewell(Side::kClient, CloseReason::kShutdown) ==
        Unmasked(0x81, "bye") + Unmasked(0x88, CloseBody(1001, "shutdown")));
  const std::string upstream = talk.Farewell(Side::kUpstream, CloseReason::kShutdown);
  CHECK(WebSocketHeader::Read(upstream)->Payload(upstream) == CloseBody(1001, "shutdown"));
  CHECK(Conversation(config).Farewell(Side::kUpstream, CloseReason::kShutdown).empty());
}

TEST_CASE("WebSocket: a text message in one frame can be a heartbeat") {
  ListenerConfig config = WebSocketServer();
  config.heartbeat = {.ping = Text("ping"), .pong = Text("pong"), .match = Match::kPrefix};
  CHECK(FromClient(config, Masked(0x81, "ping 1") + Masked(0x81, "pong") + Masked(0x82, "ping") +
                               Masked(0x81, "pin") + Masked(0x81, "ping\xFF")) ==
        Transcript{"ping:" + Unmasked(0x81, "pong 1"), "pong", "message:ping", "message:pin",
                   "bad text"});
  Conversation talk(config);
  std::string out;
  CHECK(talk.protocol->Pong(talk.state, Side::kClient, Masked(0x81, "ping"), out) ==
        Boundary::kMessage);
  CHECK(talk.protocol->Pong(talk.state, Side::kClient, Masked(0x89), out) == Boundary::kFrame);
  CHECK(talk.Ping(Side::kClient) == Unmasked(0x89));
}

}  // namespace
}  // namespace idlegate::testing
