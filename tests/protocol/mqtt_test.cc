// The rules of MQTT 3.1, 3.1.1 and 5 that bear on a gateway. Brackets hold the specifications' own
// numbers for them.
#include "tests/protocol/any_split.h"

namespace idlegate::testing {
namespace {

using namespace std::chrono_literals;

std::string Packet(int first_byte, std::string_view body = {}) {
  std::string packet(1, static_cast<char>(first_byte));
  size_t size = body.size();
  for (; size > 127; size /= 128) packet += static_cast<char>(128 + size % 128);
  return packet.append(1, static_cast<char>(size)).append(body);
}

std::string Str(std::string_view text) {
  return std::string{'\0', static_cast<char>(text.size())}.append(text);
}

std::string Connect(int level, std::string_view keep_alive = "000a", int flags = 0x02,
                    const std::string& payload = Str("meter")) {
  return Packet(0x10, Str(level == 3 ? "MQIsdp" : "MQTT") + static_cast<char>(level) +
                          static_cast<char>(flags) + Hex(keep_alive) +
                          (level == 5 ? Hex("03 21 0014") : "") + payload);
}

std::string Connack5(std::string_view properties = {}) {
  return Packet(0x20, Hex("0100") + Packet(0, Hex(properties)).substr(1));
}

ListenerConfig Broker(Duration upstream_interval = kOff) {
  return {.protocol = FindProtocol("mqtt"),
          .heartbeat = {.upstream_interval = upstream_interval},
          .identity = {.from = IdentitySource::kClientId}};
}

Conversation Connected(int level) {
  Conversation talk(Broker());
  Open(talk, Side::kClient, Connect(level));
  Open(talk, Side::kUpstream, level == 5 ? Connack5() : Hex("20020000"));
  return talk;
}

Transcript After(int level, std::string_view stream) {
  Conversation talk = Connected(level);
  return Read(talk, Side::kClient, stream);
}

TEST_CASE("MQTT: CONNECT passes unchanged and names the client, in every version") {
  for (const int level : {3, 4, 5, 0x84}) {
    const Opening opening = Greet(Broker(), Connect(level) + Hex("c000"));
    CHECK(opening.status == Opening::Status::kAccepted);
    CHECK(opening.size == Connect(level).size());
    CHECK(opening.to_upstream == Connect(level));
    CHECK(opening.identity == "meter");
  }
}

TEST_CASE("MQTT: the auth hook gets the credentials that follow a will") {
  ListenerConfig config = Broker();
  config.auth.emplace();
  const std::string will = Hex("02 0101") + Str("topic") + Str("\xFF");
  const Opening opening =
      Greet(config, Connect(5, "0000", 0xC6, Str("a") + will + Str("ann") + Str("secret")));
  CHECK(opening.fields ==
        decltype(opening.fields){{"client_id", "a"}, {"username", "ann"}, {"password", "secret"}});
  CHECK(Greet(config, Connect(3, "0000", 0xC2)).fields.size() == 1);
}

TEST_CASE("MQTT: anything but a sound CONNECT ends the connection with no answer [3.1.0-1]") {
  for (const std::string& first : {
           Hex("c0"),
           Hex("10 ffffffff"),
           Hex("10 818010"),
           Packet(0x10),
           Packet(0x10, Str("HTTP") + Hex("04 02 0000") + Str("a")),
           Packet(0x11, Connect(4).substr(2)),
           Connect(4, "000a", 0x03),
           Connect(4, "000a", 0x82),
           Connect(4, "000a", 0x02, Str("a") + "x"),
           Connect(4, "000a", 0x02, Str(Hex("eda080"))),
           Connect(5, "000a", 0x02, Str(Hex("6100"))),
       }) {
    const Opening opening = Greet(Broker(), first);
    CHECK(opening.status == Opening::Status::kRefused);
    CHECK(opening.to_client.empty());
  }
}

TEST_CASE("MQTT: an unknown level gets return code 1 [3.1.2-2]") {
  CHECK(Greet(Broker(), Connect(6)).to_client == Hex("20020001"));
}

TEST_CASE("MQTT: the deadline is one and a half keep-alives [3.1.2-24]") {
  const auto deadline = [](std::string_view keep_alive, std::string_view properties) {
    Conversation talk(Broker());
    Open(talk, Side::kClient, Connect(5, keep_alive));
    CHECK(Open(talk, Side::kUpstream, Connack5(properties)).to_client == Connack5(properties));
    CHECK(talk.protocol->UpstreamInterval(talk.state, kOff) == kOff);
    return talk.protocol->HeartbeatTimeout(talk.state, 7s);
  };
  CHECK(deadline("0001", "") == 1500ms);
  CHECK(deadline("ffff", "") == 98302500ms);
  CHECK(deadline("0000", "") == 7s);
  CHECK(deadline("0001", "22 000a 26 000113 000113 13 0004 2401 11 00000013") == 6s);
  CHECK(deadline("0001", "13 0000") == 7s);
}

TEST_CASE("MQTT: with upstream_interval each side has a keep-alive of its own") {
  Conversation talk(Broker(299500ms));
  CHECK_FALSE(talk.protocol->traits().forwards_heartbeats);
  CHECK(Open(talk, Side::kClient, Connect(5)).to_upstream == Connect(5, "012c"));
  CHECK(talk.protocol->UpstreamInterval(talk.state, 299500ms) == 299500ms);
  CHECK(Open(talk, Side::kUpstream, Connack5("2401 13 003c 2500")).to_client ==
        Connack5("2401 2500"));
  CHECK(talk.protocol->UpstreamInterval(talk.state, 299500ms) == 60s);
  CHECK(talk.protocol->UpstreamInterval(talk.state, kOff) == 60s);
  CHECK(talk.protocol->HeartbeatTimeout(talk.state, kOff) == 15s);
  CHECK(talk.Ping(Side::kUpstream) == Hex("c000"));
  CHECK(Greet(Broker(100ms), Connect(3)).to_upstream == Connect(3, "0001"));
  CHECK(Greet(Broker(48h), Connect(4)).to_upstream == Connect(4, "ffff"));
}

TEST_CASE("MQTT: AUTH passes before the CONNACK, whose assigned id names the client") {
  Conversation talk(Broker());
  Open(talk, Side::kClient, Connect(5, "000a", 0x02, Str("")));
  const std::string auth = Packet(0xF0, Hex("18 04 15 0001 78"));
  CHECK(talk.Next(Side::kClient, auth.substr(0, 3)).boundary == Boundary::kMidFrame);
  CHECK(Open(talk, Side::kUpstream, auth + Connack5("12 0002 6964")).identity == "id");
  CHECK(talk.passed == auth);
  CHECK(talk.Next(Side::kClient, auth.substr(3)).boundary == Boundary::kMessage);
}

TEST_CASE("MQTT: the broker's refusal reaches the client, also one of an older version") {
  for (const char* connack : {"2003 008700", "2002 0001"}) {
    Conversation talk(Broker());
    Open(talk, Side::kClient, Connect(5));
    const Opening opening = Open(talk, Side::kUpstream, Hex(connack));
    CHECK(opening.status == Opening::Status::kRefused);
    CHECK(opening.reason == CloseReason::kDenied);
    CHECK(opening.to_client == Hex(connack));
    CHECK(talk.protocol->RefusalIsWhole(talk.state));
    CHECK(talk.Farewell(Side::kClient, CloseReason::kDenied).empty());
  }
}

TEST_CASE("MQTT: the first packet from a broker is a sound CONNACK [3.2.0-1]") {
  for (const std::string& answer : {Hex("d000"), Hex("200100"), Connack5("13 00"),
                                    Connack5("13 0001 13 0001"), Connack5("7f")}) {
    Conversation talk(Broker());
    Open(talk, Side::kClient, Connect(5));
    const Opening opening = Open(talk, Side::kUpstream, answer);
    CHECK(opening.status == Opening::Status::kRefused);
    CHECK(opening.reason == CloseReason::kProtocolError);
  }
}

TEST_CASE("MQTT: the gateway refuses with a CONNACK of the client's version") {
  CHECK(Connected(4).Refuse(CloseReason::kDenied) == Hex("2002 0005"));
  CHECK(Connected(3).Refuse(CloseReason::kUpstreamUnreachable) == Hex("2002 0003"));
  CHECK(Connected(5).Refuse(CloseReason::kDenied) == Hex("2003 008700"));
  CHECK(Connected(5).Refuse(CloseReason::kUpstreamUnreachable) == Hex("2003 008800"));
}

TEST_CASE("MQTT: pings are found between packets of any size, and never inside one [3.12.4-1]") {
  for (const size_t size : {2, 127, 128, 16383, 16384}) {
    const std::string publish = Packet(0x3B, Hex("c000") + std::string(size - 2, '\xC0'));
    CHECK(After(4, (publish + Hex("c000")).append(publish)) ==
          Transcript{"data:" + publish, "ping:" + Hex("d000"), "data:" + publish});
  }
  Conversation talk = Connected(4);
  CHECK(Read(talk, Side::kUpstream, Hex("9003000100 d000")) ==
        Transcript{"data:" + Hex("9003000100"), "pong"});
  CHECK(talk.Next(Side::kClient, Hex("30 ffffff7f")).size == 5);
  CHECK_FALSE(talk.protocol->traits().pings_client);
}

TEST_CASE("MQTT: a bad fixed header, or a second CONNECT, is malformed [2.2.2-2, 3.1.0-2]") {
  for (const char* packet : {"0000", "1000", "2002", "3602", "4102", "6002", "8002", "9003", "a002",
                             "b002", "c100", "c001", "e100", "e001", "f000", "30ffffffff"}) {
    CAPTURE(packet);
    CHECK(After(4, Hex(packet)) == Transcript{"malformed"});
  }
  CHECK(After(3, Hex("8a00")) == Transcript{"data:" + Hex("8a00")});
}

TEST_CASE("MQTT: DISCONNECT is the last packet, however long [3.14.4-2]") {
  CHECK(After(4, Hex("e000 c000")) == Transcript{"data:" + Hex("e000"), "last"});
  const std::string disconnect = Packet(0xE0, std::string(1000, '\0'));
  Conversation talk = Connected(5);
  CHECK(Read(talk, Side::kUpstream, disconnect) == Transcript{"data:" + disconnect, "last"});
  CHECK(Read(talk, Side::kClient, Hex("c000")) == Transcript{"ping:"});
  CHECK(talk.Farewell(Side::kClient, CloseReason::kShutdown).empty());
}

TEST_CASE("MQTT: only a version 5 client is told why, and the broker never [3.1.2-8]") {
  const Conversation talk = Connected(5);
  CHECK(talk.Farewell(Side::kClient, CloseReason::kHeartbeatTimeout) == Hex("e001 8d"));
  CHECK(talk.Farewell(Side::kClient, CloseReason::kShutdown) == Hex("e001 8b"));
  CHECK(talk.Farewell(Side::kClient, CloseReason::kReplaced) == Hex("e001 8e"));
  CHECK(talk.Farewell(Side::kClient, CloseReason::kLifetime) == Hex("e001 a0"));
  CHECK(talk.Farewell(Side::kClient, CloseReason::kProtocolError) == Hex("e001 81"));
  CHECK(talk.Farewell(Side::kUpstream, CloseReason::kHeartbeatTimeout).empty());
  CHECK(Connected(4).Farewell(Side::kClient, CloseReason::kHeartbeatTimeout).empty());
  CHECK(talk.Message("a") == "refused");
}

}  // namespace
}  // namespace idlegate::testing
