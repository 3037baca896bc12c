// NATS, STOMP and MQTT over WebSocket, whose payloads may look like their heartbeats.
#include "tests/protocol/any_split.h"
#include "tests/protocol/broker_samples.h"

namespace idlegate::testing {
namespace {

using namespace std::string_literals;

Conversation Opened(const std::string& keys, const Streams& streams) {
  Conversation talk(FromKeys("upstream: a:1, " + keys));
  talk.restores_each_read = true;
  const Transcript whole = Conversation(talk).Run(streams);
  for (const Splitter& split : Splits(streams.client.size())) {
    REQUIRE(Conversation(talk).Run(streams, split) == whole);
  }
  talk.Run(streams);
  talk.saw_data = false;
  return talk;
}

TEST_CASE("nats: a counted payload is data, whatever it holds") {
  Conversation talk(FromKeys("preset: nats, upstream: a:1"));
  talk.restores_each_read = true;
  const std::string data =
      "PUB a 4\r\nPING\r\nhpub\ta b 12  18 \r\nNATS/1.0\r\n\r\nPING\r\n\r\nPUB 7 0\r\n\r\nSUB PING "
      "9\r\nPINGS\r\n";
  for (const Side from : kSides) {
    CHECK(Read(talk, from, "PING\r\n" + data + "pong\n") ==
          Transcript{"ping:", "data:" + data, "pong"});
  }
  CHECK(talk.Message("MSG a 1 2\r\nhi\r\n") == "MSG a 1 2\r\nhi\r\n");
  CHECK(talk.Message("MSG a 1 3\r\nhi\r\n") == "refused");
  CHECK(talk.Read(Side::kClient, "PUB a 99999999999999999999999\r\n").back() == "too big");
}

TEST_CASE("nats: once the peers begin TLS, every byte is data") {
  Conversation talk(FromKeys("preset: nats, upstream: a:1"));
  CHECK(Read(talk, Side::kClient, "\x16\nPING\r\nP") == Transcript{"data:\x16\nPING\r\nP"});
  CHECK(talk.Next(Side::kUpstream, "P").kind == Piece::Kind::kData);
}

TEST_CASE("nats: the name is `name`, else `user`, and never part of another value") {
  const ListenerConfig config =
      FromKeys("preset: nats, upstream: a:1, identity: {trust_client: true}");
  const auto name = [&](const std::string& options) {
    return Greet(config, "CONNECT " + options + "\r\n").identity.value_or("none");
  };
  CHECK(name(R"({"user":"u", "name": "n"})") == "n");
  CHECK(name(R"({"name":"","user":"u"})") == "u");
  CHECK(name(R"({"pass":"a,\"name\":\"x\"","name":"a\u0026b"})") == "none");
}

TEST_CASE("stomp: a newline is a heartbeat only between frames") {
  Conversation talk = Opened("preset: stomp", {kStompConnect, kStompConnected});
  CHECK(talk.protocol->HeartbeatTimeout(talk.state, kOff) == std::chrono::seconds(14));
  const std::string frames =
      "SEND\r\nx-content-length:9\r\ncontent-length:3\r\ncontent-length:1\r\n\r\n\0\n\0\0"
      "SEND\ncontent-length:0\n\n\0SEND\n\n\ncontent-length:5\n\n\0"s;
  for (const Side from : kSides) {
    CHECK(Read(talk, from, "\n" + frames + "\n") == Transcript{"ping:", "data:" + frames, "ping:"});
  }
  CHECK(talk.Read(Side::kClient, "SEND\ncontent-length:4294967296\n").back() == "too big");
}

TEST_CASE("stomp: either side can turn heartbeats off, and only a CONNECT opens") {
  const Conversation talk = Opened("preset: stomp", {kStompConnect, "CONNECTED\n\n\0"s});
  CHECK(talk.protocol->HeartbeatTimeout(talk.state, kOff) == kOff);
  const ListenerConfig config =
      FromKeys("preset: stomp, upstream: a:1, identity: {trust_client: true}");
  CHECK(Greet(config, "\n" + kStompConnect).identity == "ada");
  CHECK_FALSE(Greet(config, "STOMP\n\nlogin:ada\n\0"s).identity);
  CHECK(Greet(config, "CONNECT\nlogin:a\nlogin:b\n\n\0"s).status == Opening::Status::kRefused);
  CHECK(Greet(config, "SEND\n").status == Opening::Status::kRefused);
  CHECK(Greet(config, "CONNECT\n" + std::string(16384, 'a')).status == Opening::Status::kRefused);
}

TEST_CASE("mqtt-ws: a ping is not data however messages cut it, and a payload always is") {
  Conversation talk = Opened("preset: mqtt-ws", InWebSocket({kMqttConnect, kMqttConnack}, 3));
  CHECK(talk.protocol->HeartbeatTimeout(talk.state, kOff) == std::chrono::seconds(15));
  const std::string cut =
      Masked(0x82, Hex("c0")) + Masked(0x02, Hex("00 c0")) + Masked(0x80, Hex("00"));
  CHECK(Read(talk, Side::kClient, cut) == Transcript{"data:" + cut});
  CHECK_FALSE(talk.saw_data);

  const std::string start = Masked(0x82, Hex("30 82 01") + std::string(128, 'a'));
  const std::string ping = Masked(0x82, Hex("c000"));
  CHECK(Conversation(talk).Next(Side::kClient, start).boundary == Boundary::kFrame);
  CHECK(Read(talk, Side::kClient, start + ping + ping) ==
        Transcript{"data:" + start + ping, "ping:" + Unmasked(0x82, Hex("d000"))});
  CHECK(talk.saw_data);
  CHECK(talk.Read(Side::kClient, Masked(0x82, kMqttConnect)) == Transcript{"malformed"});
}

TEST_CASE("mqtt-ws: an opening past its limits is refused") {
  const ListenerConfig config = FromKeys("preset: mqtt-ws, upstream: a:1");
  std::string empty_frames;
  for (int count = 0; count <= 1024; ++count) empty_frames += Masked(0x82);
  for (const std::string& frames :
       {empty_frames, Masked(0x82, Hex("10 808008") + std::string(70'000, 'a')), Masked(0x88),
        Unmasked(0x82)}) {
    const std::string stream = UpgradeRequest() + frames;
    std::string_view rest = stream;
    CHECK(Conversation(config).Greet(rest).status == Opening::Status::kRefused);
  }
}

}  // namespace
}  // namespace idlegate::testing
