// The opening handshake of RFC 6455, section 4.
#include "tests/protocol/any_split.h"
#include "tests/protocol/websocket_samples.h"

namespace idlegate::testing {
namespace {

std::string Changed(std::string_view from, std::string_view to) {
  std::string request = UpgradeRequest();
  return request.replace(request.find(from), from.size(), to);
}

std::string StatusFor(std::string_view request, const ListenerConfig& config = WebSocketServer()) {
  const Opening opening = Greet(config, request);
  return opening.status == Opening::Status::kAccepted ? "accepted" : opening.to_client.substr(9, 3);
}

// What the gateway adds for a client that is no load balancer.
const std::string kOurWord =
    "X-Forwarded-For: 192.0.2.1\r\nX-Real-IP: 192.0.2.1\r\nX-Forwarded-Proto: http\r\n"
    "Forwarded: for=192.0.2.1;proto=http\r\n";

Cidr Host(std::string_view ip) { return {Address::Parse(ip)->ip, 128}; }

TEST_CASE("upgrade: the server answers with the accept value and the first subprotocol") {
  const Opening opening = Greet(WebSocketServer(), UpgradeRequest() + Masked(0x89));
  CHECK(opening.size == UpgradeRequest().size());
  CHECK(opening.to_client == UpgradeResponse());
  CHECK(Greet(WebSocketServer(), UpgradeRequest("Sec-WebSocket-Protocol: a, b\r\n"
                                                "Sec-WebSocket-Extensions: permessage-deflate\r\n"))
            .to_client == UpgradeResponse("Sec-WebSocket-Protocol: a\r\n"));
}

TEST_CASE("upgrade: names and tokens are read in any case, and from lists") {
  CHECK(StatusFor(Changed("Upgrade: websocket", "UPGRADE:WebSocket ")) == "accepted");
  CHECK(StatusFor(Changed("Connection: Upgrade", "connection: keep-alive, upgrade")) == "accepted");
  CHECK(StatusFor(UpgradeRequest("Empty:\r\nContent-Length: 0\r\n")) == "accepted");
  CHECK(StatusFor("\r\n" + UpgradeRequest()) == "accepted");
}

TEST_CASE("upgrade: a request that is not safe to relay gets a plain HTTP error, in both modes") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {"GET / HTTP/1.1\r\nHost: a\r\n\r\n", "426"},
      {Changed("GET", "POST"), "405"},
      {Changed(" HTTP/1.1", ""), "400"},
      {UpgradeRequest("Sec-WebSocket-Key1: 1 2\r\n"), "400"},
      {UpgradeRequest("Connection: X-Real-IP\r\n"), "400"},
      {Changed("websocket", "h2c"), "426"},
      {UpgradeRequest("Content-Length: 5\r\n"), "400"},
      {UpgradeRequest("Transfer-Encoding: chunked\r\n"), "400"},
      {UpgradeRequest("A: b\r\n X-Forwarded-For: 10.0.0.1\r\n"), "400"},
      {UpgradeRequest("A: b\nX-Forwarded-For: 10.0.0.1\r\n"), "400"},
      {UpgradeRequest("A: b\rX-Forwarded-For: 10.0.0.1\r\n"), "400"},
      {UpgradeRequest("X-Forwarded-For : 10.0.0.1\r\n"), "400"},
      {"GET / HTTP/1.1\n\n", "400"},
      {Hex("160301"), "400"},
  };
  for (const auto& each : cases) {
    const auto& [request, status] = each;
    CAPTURE(each.first);
    CHECK(StatusFor(request) == status);
    CHECK(StatusFor(request, WebSocketRelay()) == status);
  }
}

TEST_CASE("upgrade: the other rules are the server's, so a relay leaves them to its upstream") {
  const std::vector<std::pair<std::string, std::string>> cases{
      {Changed("HTTP/1.1", "HTTP/1.0"), "400"},
      {Changed("Host", "Ghost"), "400"},
      {Changed("Connection: Upgrade", "Connection: close"), "426"},
      {Changed("Version: 13", "Version: 8"), "426"},
      {Changed("Key", "Door"), "400"},
      {Changed("ZQ==", "ZQ"), "400"},
      {Changed("dGhl", "d!hl"), "400"},
      {UpgradeRequest("Sec-WebSocket-Key: dGhlIHNhbXBsZSBub25jZQ==\r\n"), "400"},
      {UpgradeRequest("Host: other\r\n"), "400"},
  };
  for (const auto& each : cases) {
    CAPTURE(each.first);
    CHECK(StatusFor(each.first) == each.second);
    CHECK(StatusFor(each.first, WebSocketRelay()) == "accepted");
  }
  CHECK(Greet(WebSocketServer(), Changed("Version: 13", "Version: 8"))
            .to_client.find("Sec-WebSocket-Version: 13\r\n") != std::string::npos);
}

TEST_CASE("upgrade: a request over 32 KiB is refused without waiting for its end") {
  const size_t room = (32 << 10) - UpgradeRequest("A: \r\n").size();
  const auto padded = [](size_t size) {
    return UpgradeRequest("A: " + std::string(size, 'x') + "\r\n");
  };
  CHECK(StatusFor(padded(room)) == "accepted");
  CHECK(StatusFor(padded(room + 1).substr(0, 32 << 10)) == "431");
}

TEST_CASE("upgrade: a server takes its own origin by default, and a relay any") {
  const auto from = [](std::string_view origin, const ListenerConfig& config) {
    return StatusFor(UpgradeRequest("Origin: " + std::string(origin) + "\r\n"), config);
  };
  ListenerConfig config = WebSocketServer();
  CHECK(from("https://Example.com", config) == "accepted");
  CHECK(from("http://example.com:80", config) == "accepted");
  CHECK(from("http://example.com/", config) == "accepted");
  CHECK(from("", config) == "accepted");
  for (const char* origin :
       {"http://example.com:81", "https://example.com.evil.test", "null", "file://"}) {
    CHECK(from(origin, config) == "403");
  }
  CHECK(from("https://other.test", WebSocketRelay()) == "accepted");
  config.websocket.origins = {"https://app.test"};
  CHECK(from("https://app.test", config) == "accepted");
  CHECK(from("https://example.com", config) == "403");
  CHECK(StatusFor(UpgradeRequest(), config) == "accepted");
  config.websocket.origins = {"*"};
  CHECK(from("null", config) == "accepted");
}

TEST_CASE("upgrade: a relay changes only forwarding headers, and compression for text heartbeats") {
  const std::string kept = "Cookie:  a=b \r\nSec-WebSocket-Protocol: a, b\r\n";
  const std::string offer = "Sec-WebSocket-Extensions: permessage-deflate\r\n";
  const std::string request = UpgradeRequest("x-forwarded-for: 10.0.0.1\r\n" + kept + offer);
  ListenerConfig config = WebSocketRelay();
  const Opening opening = Greet(config, request);
  CHECK(opening.to_upstream == UpgradeRequest(kept + offer + kOurWord));
  CHECK(opening.to_client.empty());
  CHECK_FALSE(opening.address);
  config.heartbeat.ping = Text("ping");
  CHECK(Greet(config, request).to_upstream == UpgradeRequest(kept + kOurWord));
}

TEST_CASE("upgrade: behind a load balancer the address is the rightmost untrusted entry") {
  ListenerConfig config = WebSocketRelay();
  config.websocket.forwarded_from = {Host("192.0.2.1"), Host("10.0.0.1")};
  const auto check = [&](const std::string& value, const std::string& expected) {
    const Opening opening = Greet(config, UpgradeRequest("X-Forwarded-For: " + value + "\r\n"));
    CHECK(opening.address.value_or(*Address::Parse("192.0.2.1")).IpText() == expected);
    CHECK(opening.to_upstream == UpgradeRequest("X-Forwarded-For: " + expected + "\r\nX-Real-IP: " +
                                                expected + "\r\nX-Forwarded-Proto: http\r\n"));
  };
  check("203.0.113.6, 203.0.113.7, 10.0.0.1", "203.0.113.7");
  check("203.0.113.6\r\nX-Forwarded-For: 203.0.113.7:50000", "203.0.113.7");
  check("[2001:db8::1]:443", "2001:db8::1");
  check("2001:db8::1", "2001:db8::1");
  check("10.0.0.1", "10.0.0.1");
  check("203.0.113.6, unknown", "192.0.2.1");
}

TEST_CASE("upgrade: the health path answers as readiness does") {
  ListenerConfig config = WebSocketRelay();
  config.websocket.health_path = "/up";
  Conversation talk(config);
  const Opening opening = Open(talk, Side::kClient, "GET /up?x HTTP/1.0\r\n\r\n");
  CHECK(opening.status == Opening::Status::kProbe);
  CHECK(opening.to_client.starts_with("HTTP/1.1 200"));
  talk.ready = false;
  const std::string head = Open(talk, Side::kClient, "HEAD /up HTTP/1.1\r\n\r\n").to_client;
  CHECK(head.starts_with("HTTP/1.1 503"));
  CHECK(head.ends_with("\r\n\r\n"));
}

TEST_CASE("upgrade: an identity comes from the query, a header or the upstream's answer") {
  ListenerConfig config = WebSocketRelay();
  config.identity = {.from = IdentitySource::kQuery, .name = "id"};
  CHECK(Greet(config, UpgradeRequest("", "/?xid=1&id=a%2Fb+c%zz%41&id=2")).identity == "a/b c%zzA");
  CHECK_FALSE(Greet(config, UpgradeRequest("", "/id=1")).identity);
  config.identity = {.from = IdentitySource::kHeader, .name = "X-User"};
  CHECK(Greet(config, UpgradeRequest("x-user: ann \r\n")).identity == "ann");
  CHECK_FALSE(Greet(config, UpgradeRequest("X-User: ann\r\nX-User: bob\r\n")).identity);

  config.identity.from = IdentitySource::kResponseHeader;
  Conversation talk(config);
  CHECK_FALSE(Open(talk, Side::kClient, UpgradeRequest("X-User: bob\r\n")).identity);
  const Opening answer = Open(talk, Side::kUpstream, UpgradeResponse("X-User: ann\r\nA: b\r\n"));
  CHECK(answer.identity == "ann");
  CHECK(answer.to_client == UpgradeResponse("A: b\r\n"));
}

TEST_CASE("upgrade: the auth hook gets the path and the headers") {
  ListenerConfig config = WebSocketServer();
  config.auth.emplace();
  const Opening opening = Greet(config, UpgradeRequest("Authorization: Bearer t\r\n", "/a?b"));
  CHECK(opening.fields.at(0) == std::pair<std::string, std::string>("path", "/a?b"));
  CHECK(std::ranges::count(opening.headers,
                           std::pair<std::string, std::string>("authorization", "Bearer t")) == 1);
  CHECK(Conversation(config).Refuse(CloseReason::kDenied).starts_with("HTTP/1.1 403"));
}

TEST_CASE("upgrade: interim responses pass with the 101, and frames may follow it at once") {
  const std::string answer =
      "HTTP/1.1 100 Continue\r\n\r\nHTTP/1.1 103 Early Hints\r\nLink: </a>\r\n\r\n" +
      UpgradeResponse();
  Conversation talk(WebSocketRelay());
  const Opening opening = Open(talk, Side::kUpstream, answer + Unmasked(0x8A));
  CHECK(opening.status == Opening::Status::kAccepted);
  CHECK(opening.size == answer.size());
  CHECK(opening.to_client == answer);
  CHECK(Read(talk, Side::kUpstream, Unmasked(0x8A)) == Transcript{"pong"});
}

TEST_CASE("upgrade: a refusal is relayed to the end of its body, however that is marked") {
  const auto rest_after = [](const std::string& head, std::string_view body) {
    Conversation talk(WebSocketRelay());
    const Opening opening = Open(talk, Side::kUpstream, head + "\r\n");
    CHECK(opening.status == Opening::Status::kRefused);
    CHECK(opening.reason == CloseReason::kDenied);
    CHECK(opening.to_client == head + "\r\n");
    CHECK(talk.Farewell(Side::kClient, CloseReason::kDenied).empty());
    return talk.protocol->RefusalIsWhole(talk.state) ? Transcript{}
                                                     : Read(talk, Side::kUpstream, body);
  };
  const std::string line = "HTTP/1.1 401 Unauthorized\r\n";
  CHECK(rest_after(line + "Content-Length: 3\r\n", "abcdef") == Transcript{"data:abc", "last"});
  CHECK(rest_after(line + "Content-Length: 0\r\n", "abc").empty());
  CHECK(rest_after("HTTP/1.1 204 No Content\r\n", "abc").empty());
  CHECK(rest_after(line, "\x89\r\n\r\n") == Transcript{"data:\x89\r\n\r\n"});
  const std::string chunks = "A;x=1\r\n\r\n0\r\n\r\n123\r\n1\r\nb\r\n0\r\nT: v\r\n\r\n";
  CHECK(rest_after(line + "Transfer-Encoding: chunked\r\n", chunks + "more") ==
        Transcript{"data:" + chunks, "last"});
}

TEST_CASE("upgrade: an answer that is not HTTP, or not WebSocket, becomes a 502") {
  for (const char* answer : {"-ERR", "HTTP/1.1 101 OK\r\nUpgrade: h2c\r\n\r\n"}) {
    Conversation talk(WebSocketRelay());
    const Opening opening = Open(talk, Side::kUpstream, answer);
    CHECK(opening.status == Opening::Status::kRefused);
    CHECK(opening.reason == CloseReason::kProtocolError);
    CHECK(talk.Refuse(opening.reason).starts_with("HTTP/1.1 502"));
  }
}

}  // namespace
}  // namespace idlegate::testing
