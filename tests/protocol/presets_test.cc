// What the presets that are only rules take for a heartbeat, and how they answer it.
#include "tests/protocol/any_split.h"
#include "tests/protocol/listener_keys.h"
#include "tests/protocol/websocket_samples.h"

namespace idlegate::testing {
namespace {

// "data", "pong", or "ping:" and the text of the answer.
std::string Verdict(const std::string& preset, Side from, const std::string& text,
                    int type = 0x81) {
  Conversation talk = Upgraded("", FromKeys("upstream: a:1, preset: " + preset));
  const bool client = from == Side::kClient;
  const std::string frame = client ? Masked(type, text) : Unmasked(type, text);
  // An answer to the upstream has a random mask.
  const Transcript found = client ? Read(talk, from, frame) : talk.Read(from, frame);
  if (found == Transcript{"data:" + frame}) return "data";
  REQUIRE(found.size() == 1);
  return found[0].size() <= 5 ? found[0] : client ? "ping:" + found[0].substr(7) : "ping";
}

std::string OfClient(const std::string& preset, const std::string& text) {
  return Verdict(preset, Side::kClient, text);
}

std::string OfUpstream(const std::string& preset, const std::string& text) {
  return Verdict(preset, Side::kUpstream, text);
}

Duration DeadlineAfter(const std::string& preset, const std::string& text) {
  Conversation talk = Upgraded("", FromKeys("upstream: a:1, preset: " + preset));
  talk.Read(Side::kUpstream, Unmasked(0x81, text), [] { return 1; });
  return talk.protocol->HeartbeatTimeout(talk.state, kOff);
}

TEST_CASE("socket.io: both versions beat, and the upgrade's probe is data") {
  CHECK(OfUpstream("socket.io", "2") == "ping");
  CHECK(OfClient("socket.io", "3") == "pong");
  CHECK(OfClient("socket.io", "2") == "ping:3");
  CHECK(OfUpstream("socket.io", "3") == "pong");
  CHECK(OfClient("socket.io", "2probe") == "data");
  const std::string open = R"({"sid":"a","pingTimeout":20000,"pingInterval":25000})";
  CHECK(DeadlineAfter("socket.io", "0" + open) == std::chrono::seconds(45));
  CHECK(DeadlineAfter("socket.io", "42" + open) == kOff);
}

TEST_CASE("socket.io: a client that polls first gets the longest deadline that a poll was told") {
  const Conversation fresh(FromKeys("upstream: a:1, preset: socket.io"));
  for (const char* interval : {"5000", "9000", "1000"}) {
    const std::string body =
        R"(60:0{"pingInterval":)" + std::string(interval) + R"(,"pingTimeout":1000})";
    Conversation(fresh).Run({"GET /socket.io/ HTTP/1.1\r\n\r\n",
                             "HTTP/1.1 200 OK\r\nTransfer-Encoding: chunked\r\n\r\nFF\r\n" + body});
  }
  Conversation talk = fresh;
  talk.Run({UpgradeRequest(), UpgradeResponse()});
  CHECK(talk.protocol->HeartbeatTimeout(talk.state, kOff) == std::chrono::seconds(10));
}

TEST_CASE("ocpp: only the Heartbeat call and its bare answer are heartbeats") {
  const std::string time = R"("currentTime": "2027-01-02T09:00:00+01:00")";
  CHECK(OfUpstream("ocpp", R"([3, "a", {)" + time + "}]") == "pong");
  CHECK(OfUpstream("ocpp", R"([3,"a",{"interval":60,)" + time + "}]") == "data");
  CHECK(OfUpstream("ocpp", R"([3,"a",{"data":[1,{)" + time + "}]}]") == "data");
  CHECK(OfUpstream("ocpp", R"([3,"a",{"customData":{"vendorId":"v"},)" + time + "}]") == "pong");
  CHECK(OfUpstream("ocpp", R"([2,"a","Heartbeat",{}])") == "data");
  CHECK(OfClient("ocpp", R"([2,"a","Heart beat",{}])") == "data");
  CHECK(OfClient("ocpp", R"([2,"a","DataTransfer",{"data":"Heartbeat"}])") == "data");
  CHECK(DeadlineAfter("ocpp", R"([3,"a",{"interval": 60,)" + time + "}]") ==
        std::chrono::seconds(150));
  CHECK(DeadlineAfter("ocpp", R"([3,"a",{"interval":60}])") == kOff);
}

TEST_CASE("graphql-ws: a payload is returned, and a message that quotes a ping is data") {
  CHECK(OfClient("graphql-ws", R"({ "type": "ping" })") == R"(ping:{"type":"pong"})");
  CHECK(OfClient("graphql-ws", R"({"payload":{"a":"b c"},"type":"ping"})") ==
        R"(ping:{"payload":{"a":"b c"},"type":"pong"})");
  CHECK(OfUpstream("graphql-ws", R"({"type":"pong","payload":{}})") == "pong");
  CHECK(OfUpstream("graphql-ws", R"({"payload":{"type":"ping"},"id":"1","type":"next"})") ==
        "data");
  CHECK(OfUpstream("graphql-ws", R"({"type":"next","payload":{"type":"pong"}})") == "data");
}

TEST_CASE("phoenix: both serializers are answered with the client's reference") {
  CHECK(OfClient("phoenix", R"([null, "7", "phoenix", "heartbeat", {}])") ==
        R"(ping:[null,"7","phoenix","phx_reply",{"status":"ok","response":{}}])");
  CHECK(OfUpstream("phoenix",
                   R"([null,"7","phoenix","phx_reply",{"response":{},"status":"ok"}])") == "pong");
  CHECK(OfClient("phoenix", R"({"topic":"phoenix","event":"heartbeat","payload":{},"ref":"7"})")
            .starts_with(R"(ping:{"ref":"7",)"));
  CHECK(OfUpstream("phoenix", R"({"event":"phx_reply","payload":{"response":{},"status":"ok"},)"
                              R"("ref":"7","topic":"phoenix"})") == "pong");
  CHECK(OfUpstream("phoenix", R"(["1","7","room:a","phx_reply",{"status":"ok","response":{}}])") ==
        "data");
  CHECK(OfUpstream(
            "phoenix",
            R"(["1","7","room:a","x",[1,"phoenix","phx_reply",{"status":"ok","response":{}}]])") ==
        "data");
}

TEST_CASE("signalr: a ping is unanswered, and one beside another record is data") {
  CHECK(OfClient("signalr", "{\"type\": 6}\x1e{\"type\":6}\x1e") == "ping:");
  CHECK(Verdict("signalr", Side::kUpstream, Hex("02 91 06"), 0x82) == "ping:");
  CHECK(OfClient("signalr", "{\"type\":6}\x1e{\"type\":1}\x1e") == "data");
}

TEST_CASE("irc: each side is answered in its own form, and NICK need not come first") {
  const ListenerConfig config = FromKeys(
      "upstream: a:1, preset: irc, identity: {trust_client: true}, auth: {url: 'http://a/'}");
  CHECK(FromClient(config, "ping :a b\r\nPONG :x\r\nPRIVMSG a :PING b\r\n") ==
        Transcript{"ping::idlegate PONG idlegate :a b\r\n", "pong", "data:PRIVMSG a :PING b\r\n"});
  Conversation talk(config);
  CHECK(Read(talk, Side::kUpstream, "PING :s\r\n:s PONG s :a\r\n") ==
        Transcript{"ping:PONG :s\r\n", "pong"});
  const Opening named = Greet(config, "CAP LS 302\r\nPASS :NICK x\r\nNICK :ada\r\n");
  CHECK((named.identity == "ada" && named.size == 0));
  CHECK(named.frame == "CAP LS 302\r\nPASS :NICK x\r\nNICK :ada");
  CHECK_FALSE(Greet(config, "JOIN #a\r\n").identity);
}

TEST_CASE("a regex that backtracks without end gives up, and its frame is data") {
  const ListenerConfig config = FromKeys(
      "protocol: line, messages: echo, timeouts: {heartbeat: 1s}, "
      "heartbeat: {match: regex, ping: '(?:(?:a|aa)+b|.*)'}");
  const std::string text(200, 'a');
  CHECK(Conversation(config).Read(Side::kClient, "a\n" + text + "\n") ==
        Transcript{"ping:", "message:" + text});
}

TEST_CASE("length: a varint, a magic, bytes between frames, and stray bytes") {
  const std::string keys =
      "protocol: length, messages: echo, timeouts: {heartbeat: 1s}, length: {magic: MG, size: "
      "varint}, "
      R"(heartbeat: {between_frames: zz, match: regex, ping: 'MG.P(.*)', pong: "MG\0$1$1"}, )";
  const std::string body(300, 'z');
  const std::string frame = "MG" + Hex("ac02") + body;
  CHECK(FromClient(FromKeys(keys), "zz" + frame + "zzMG\2Pa" + "Mz") ==
        Transcript{"ping:", "message:" + body, "ping:", "ping:MG\2aa", "malformed"});
  CHECK(Conversation(FromKeys(keys)).Message(body) == frame);
  CHECK(FromClient(FromKeys(keys), "MG" + std::string(10, '\x80')) == Transcript{"malformed"});
  CHECK(FromClient(FromKeys(keys + "stray_bytes: pass, whole_frames: true"), "aMbMG\1c") ==
        Transcript{"stray:aMb", "message:MG\1c"});
}

}  // namespace
}  // namespace idlegate::testing
