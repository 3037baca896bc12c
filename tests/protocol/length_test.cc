#include "tests/protocol/any_split.h"

namespace idlegate::testing {
namespace {

ListenerConfig Frames(LengthConfig field = {}, Messages messages = Messages::kEvent) {
  return {.protocol = FindProtocol("length"), .messages = messages, .length = std::move(field)};
}

TEST_CASE("length: a frame is offset + size + value + adjust bytes") {
  CHECK(FromClient(Frames(), Hex("00000002 6162 00000000 00000001 63 0000")) ==
        Transcript{"message:ab", "message:", "message:c"});
  CHECK(FromClient(Frames({.offset = 1, .size = 3, .big_endian = false}), Hex("ff 020000 6162")) ==
        Transcript{"message:ab"});
  CHECK(FromClient(Frames({.size = 2, .adjust = -2}), Hex("0003 61 0002")) ==
        Transcript{"message:a", "message:"});
  CHECK(FromClient(Frames({.size = 1, .adjust = 2}), Hex("01 616263")) ==
        Transcript{"message:abc"});
}

TEST_CASE("length: a size that is negative or overflows is malformed") {
  CHECK(FromClient(Frames({.size = 2, .adjust = -2}), Hex("0001")) == Transcript{"malformed"});
  CHECK(FromClient(Frames({.size = 8, .adjust = 1}), Hex("ffffffffffffffff")) ==
        Transcript{"malformed"});
}

TEST_CASE("length: a huge frame is streamed, and refused at once only where it would be kept") {
  const std::string start = Hex("ffffffff 61");
  CHECK(FromClient(Frames({}, Messages::kRelay), start) == Transcript{"data:" + start});
  CHECK(FromClient(Frames({}, Messages::kEcho), start).empty());
  CHECK(FromClient(Frames(), start) == Transcript{"too big"});
}

TEST_CASE("length: ?? matches any byte and is copied to the answer") {
  ListenerConfig config = Frames({.size = 1}, Messages::kRelay);
  config.heartbeat = {.ping = HexPattern("02 01 ??"), .pong = HexPattern("02 02 ??")};
  CHECK(FromClient(config, Hex("020107 020307 020209 04 ff020107")) ==
        Transcript{"ping:" + Hex("020207"), "data:" + Hex("020307"), "pong",
                   "data:" + Hex("04ff020107")});
  Conversation talk(config);
  CHECK(talk.Ping(Side::kClient) == Hex("020100"));
  CHECK(talk.Next(Side::kClient, Hex("0201")).kind == Piece::Kind::kNeedMore);
  CHECK(talk.Next(Side::kClient, Hex("0203")).kind == Piece::Kind::kData);
}

TEST_CASE("length: the gateway's heartbeats state their true length") {
  ListenerConfig config = Frames({.size = 1});
  config.heartbeat = {
      .ping = HexPattern("?? 01"), .pong = HexPattern("?? 02 02"), .match = Match::kPrefix};
  CHECK(FromClient(config, Hex("03 01 aabb")) == Transcript{"ping:" + Hex("04 0202 aabb")});
  CHECK(Conversation(config).Ping(Side::kClient) == Hex("0101"));
}

TEST_CASE("length: with no heartbeat set, the gateway sends no ping") {
  CHECK_FALSE(Conversation(Frames()).protocol->traits().pings_client);
}

TEST_CASE("length: a message gets its header, if the field can state its size") {
  CHECK(Conversation(Frames()).Message("ab") == Hex("00000002 6162"));
  ListenerConfig config = Frames({.offset = 2, .size = 2, .big_endian = false, .adjust = 1});
  CHECK(Conversation(config).Message("ab") == Hex("0000 0100 6162"));
  CHECK(Conversation(config).Message("") == "refused");
  config.heartbeat.ping = HexPattern("7878 0000 01");
  CHECK(Conversation(config).Message("ab") == Hex("7878 0100 6162"));
  CHECK(Conversation(Frames({.size = 1})).Message(std::string(255, 'x')).size() == 256);
  CHECK(Conversation(Frames({.size = 1})).Message(std::string(256, 'x')) == "refused");
}

TEST_CASE("raw: every byte is data, and only a server may add a message") {
  CHECK(FromClient({.protocol = FindProtocol("raw")}, "PING\nab") == Transcript{"data:PING\nab"});
  CHECK(Conversation({.protocol = FindProtocol("raw")}).Message("a") == "refused");
  CHECK(Conversation({.protocol = FindProtocol("raw"), .messages = Messages::kEcho}).Message("a") ==
        "a");
}

}  // namespace
}  // namespace idlegate::testing
