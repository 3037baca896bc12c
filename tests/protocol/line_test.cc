#include "tests/protocol/any_split.h"

namespace idlegate::testing {
namespace {

ListenerConfig Lines(std::string_view ping = "PING", std::string_view pong = "PONG",
                     Match match = Match::kExact) {
  return {.protocol = FindProtocol("line"),
          .heartbeat = {.ping = Text(ping), .pong = Text(pong), .match = match}};
}

TEST_CASE("line: heartbeats leave the stream and all else stays") {
  CHECK(FromClient(Lines(), "a\nPING\nPINGS\n\nPIN\r\nPONG\r\nxPING\nPING\r\nPI") ==
        Transcript{"data:a\n", "ping:PONG\n", "data:PINGS\n\nPIN\r\n", "pong", "data:xPING\n",
                   "ping:PONG\r\n", "data:PI"});
  CHECK(FromClient(Lines(), "PING\r\r\n") == Transcript{"data:PING\r\r\n"});
}

TEST_CASE("line: bytes are held only while they could be a heartbeat") {
  for (const char* start : {"P", "PON", "PING", "PING\r"}) {
    CHECK(Conversation(Lines()).Next(Side::kClient, start).kind == Piece::Kind::kNeedMore);
  }
  for (const char* start : {"x", "PA", "PING ", "PIN\r", "PING\rx"}) {
    const Piece piece = Conversation(Lines()).Next(Side::kClient, start);
    CHECK(piece.kind == Piece::Kind::kData);
    CHECK(piece.boundary == Boundary::kMidFrame);
  }
}

TEST_CASE("line: a relay takes a run of lines as one piece that ends at a boundary") {
  const Piece piece = Conversation(Lines()).Next(Side::kUpstream, "a\nb\nc\nunfinished");
  CHECK(piece.size == 6);
  CHECK(piece.boundary == Boundary::kMessage);
}

TEST_CASE("line: a message omits its delimiter") {
  ListenerConfig config = Lines();
  config.messages = Messages::kEvent;
  CHECK(FromClient(config, "a\r\n\nb\rc\nPING\nrest") ==
        Transcript{"message:a", "message:", "message:b\rc", "ping:PONG\n"});
}

TEST_CASE("line: any delimiter splits a stream as a plain search does") {
  std::minstd_rand random(1);
  const auto word = [&](size_t size) {
    std::string text;
    while (text.size() < size) text += "ab"[random() % 2];
    return text;
  };
  for (int round = 0; round < 150; ++round) {
    ListenerConfig config = Lines("ab", "bb");
    config.messages = Messages::kEvent;
    const std::string delimiter = config.line_delimiter = word(1 + round % 8);
    const std::string stream = word(12).append(delimiter).append("ab").append(delimiter) + word(12);
    Transcript expected;
    for (size_t at = 0, end = 0; (end = stream.find(delimiter, at)) != std::string::npos;
         at = end + delimiter.size()) {
      const std::string line = stream.substr(at, end - at);
      expected.push_back(line == "ab"   ? "ping:bb" + delimiter
                         : line == "bb" ? "pong"
                                        : "message:" + line);
    }
    CAPTURE(stream);
    CHECK(FromClient(config, stream) == expected);
  }
}

TEST_CASE("line: a prefix copies the rest of the ping, up to 256 bytes in all") {
  const ListenerConfig config = Lines("PING", "PONG", Match::kPrefix);
  CHECK(FromClient(config, "PING 17\r\nPONG 3\nPIN\n") ==
        Transcript{"ping:PONG 17\r\n", "pong", "data:PIN\n"});
  const std::string rest(251, 'x');
  CHECK(FromClient(config, "PING" + rest + "\n") == Transcript{"ping:PONG" + rest + "\n"});
  CHECK(FromClient(config, "PING" + rest + "x\n") == Transcript{"data:PING" + rest + "x\n"});
}

TEST_CASE("line: a pattern's wildcards match, and fill those of the pong in order") {
  const ListenerConfig config = Lines("HB,*,?;*", "OK,*,?", Match::kPattern);
  CHECK(FromClient(config, "HB,a,b,7;rest\nHB,,1;\nHB,a,77;\nOK,x,1\n") ==
        Transcript{"ping:OK,a,b,7\n", "ping:OK,,1\n", "data:HB,a,77;\n", "pong"});
  CHECK(Conversation(config).Ping(Side::kClient) == "HB,,0;\r\n");
  CHECK(FromClient(Lines("a*", "b"), "ax\na*\n") == Transcript{"data:ax\n", "ping:b\n"});
}

TEST_CASE("line: a heartbeat may be empty, or both a ping and a pong") {
  CHECK(FromClient(Lines("", ""), "\r\na\n\n") ==
        Transcript{"either:\r\n", "data:a\n", "either:\n"});
}

TEST_CASE("line: with pongs off, pings are swallowed and none is sent") {
  ListenerConfig config = Lines();
  config.heartbeat.pong_off = true;
  config.heartbeat.pong.reset();
  CHECK(FromClient(config, "PING\n") == Transcript{"ping:"});
  CHECK_FALSE(Conversation(config).protocol->traits().pings_client);
}

TEST_CASE("line: the gateway writes the ending that its peer last used") {
  Conversation talk(Lines());
  CHECK(talk.Ping(Side::kClient) == "PING\r\n");
  Read(talk, Side::kClient, "a\r\nb\nunfinished");
  CHECK(talk.Ping(Side::kClient) == "PING\n");
  CHECK(talk.Ping(Side::kUpstream) == "PING\n");
  CHECK(Read(talk, Side::kUpstream, "PING\r\n") == Transcript{"ping:PONG\r\n"});
  CHECK(talk.Ping(Side::kClient) == "PING\n");
}

TEST_CASE("line: a message from the gateway is exactly one frame") {
  ListenerConfig config = Lines();
  config.goodbye = "BYE {reason}";
  const Conversation talk(config);
  CHECK(talk.Message("a") == "a\r\n");
  CHECK(talk.Message("a\n") == "a\n");
  CHECK(talk.Message("a\nb") == "refused");
  CHECK(talk.Message("a\n\n") == "refused");
  CHECK(talk.Farewell(Side::kClient, CloseReason::kKicked) == "BYE kicked\r\n");
  CHECK(talk.Farewell(Side::kUpstream, CloseReason::kKicked).empty());
  config.line_delimiter = "##";
  CHECK(Conversation(config).Message("a#") == "refused");
}

TEST_CASE("line: with forward, the upstream's bytes are not parsed") {
  ListenerConfig config = Lines();
  config.heartbeat.forward = true;
  Conversation talk(config);
  CHECK(Read(talk, Side::kUpstream, "PING\nPI") == Transcript{"data:PING\nPI"});
  CHECK(talk.Next(Side::kUpstream, "a\n").boundary == Boundary::kMidFrame);
  CHECK(talk.Next(Side::kClient, "PING\n").kind == Piece::Kind::kPing);
  CHECK(talk.Message("a") == "refused");
}

}  // namespace
}  // namespace idlegate::testing
