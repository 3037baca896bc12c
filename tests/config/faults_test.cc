// Each mistake gets one fault, which names its key and its cause.
#include "tests/config/helpers.h"

namespace idlegate {
namespace {

void Refused(const std::string& listener_keys, const std::string& expected) {
  CheckOneFault(WithListener(listener_keys), expected);
}

void RefusedAtTop(const std::string& line, const std::string& expected) {
  CheckOneFault(WithListener(kRaw) + line, expected);
}

TEST_CASE("every fault is reported, in the order of the file") {
  const std::string text =
      "listeners:\n"
      "  - listen: 127.0.0.1:70000\n"
      "    protocol: lines\n"
      "    upstream: [a:1, b]\n"
      "    timeouts: {idel: 5s, heartbeat: 0s}\n"
      "workers: many\n";
  CHECK(Faults(text) ==
        "a.yaml:2:13: listeners[0].listen: \"70000\" is not a port from 0 to 65535\n"
        "a.yaml:3:15: listeners[0].protocol: unknown value \"lines\"; did you mean line?\n"
        "a.yaml:4:21: listeners[0].upstream[1]: \"b\" needs a host and a port, as in "
        "127.0.0.1:7000\n"
        "a.yaml:5:16: listeners[0].timeouts.idel: unknown key; did you mean idle?\n"
        "a.yaml:5:37: listeners[0].timeouts.heartbeat: must be at least 1ms; write off for none\n"
        "a.yaml:6:10: workers: \"many\" is not a whole number from 1 to 256");
}

TEST_CASE("the caller's check of a sound listener is reported at the key that it names") {
  const ListenerCheck check = [](const ListenerConfig& listener, const ReportFault& report) {
    report("tls", "cannot load " + listener.tls->key);
  };
  const std::string text =
      "listeners:\n"
      "  - {listen: a:1, protocol: raw, messages: echo,\n"
      "     tls: {certificate: c, key: /k}}\n"
      "  - {listen: a:2, protocol: raw, messages: echo,\n"
      "     tls: {certificate: c}}\n";
  CHECK_THROWS_WITH(
      ParseConfig(text, "a.yaml", Protocols(), check),
      "a.yaml:3:6: listeners[0].tls: cannot load /k\n"
      "a.yaml:5:6: listeners[1].tls.key: missing; the path of the certificate's PEM key");
}

TEST_CASE("a key that is unknown or misplaced") {
  RefusedAtTop("Workers: 2", "did you mean workers?");
  RefusedAtTop("log: {colour: on}", "log.colour: unknown key; expected level or format");
  RefusedAtTop("\"a\\nb\": 1", "\"a\\x0Ab\": unknown key");
  RefusedAtTop("handoff_drain: 1h", "handoff_drain: has been removed; delete it");
  Refused(kRaw + "timeouts.idle: 5m", "nest it under timeouts:");
  Refused(kRaw + "timeouts: {idle:5m}", "put a space after the colon");
  Refused(kBareLine + "heartbeat: 30", "the deadline is timeouts: {heartbeat: 30s}");
  Refused(kRaw + "timeouts: off", "timeouts: expected keys and values");
  CheckOneFault("listeners: {listen: a:1}", "start each with \"- listen");
}

TEST_CASE("a key that is missing") {
  Refused("upstream: a:1", "protocol: missing");
  Refused("protocol: raw", "upstream: missing");
  Refused("protocol: mqtt", "mqtt needs a broker");
  Refused("protocol: line, messages: echo", "timeouts.heartbeat: missing");
  Refused(kBareLine, "].heartbeat: missing; write heartbeat: off");
  Refused(kBareLine + "heartbeat: ", "].heartbeat: missing; write heartbeat: off");
  Refused(kRaw + "tls: {certificate: a}", "tls.key: missing");
  Refused(kRaw + "upstream_tls: {key: a}", "upstream_tls.certificate: missing");
  RefusedAtTop("admin: {token: abc}", "admin.listen: missing");
}

TEST_CASE("a key that the listener cannot use") {
  Refused(kRaw + "messages: echo", "not both");
  Refused(kRaw + "messages: ", "not both");
  Refused(kBareLine + "heartbeat: {interval: 10, forward: true}", "no ping with forward: true");
  Refused(kRaw + "heartbeat: {interval: 1s}", "interval: has no use with protocol: raw");
  Refused(kRaw + "heartbeat: {upstream_interval: 1s}", "has no use with protocol: raw");
  Refused(kRaw + "goodbye: BYE", "goodbye: has no use with protocol: raw");
  Refused(kMqtt + "goodbye: BYE", "goodbye: has no use with protocol: mqtt");
  Refused(kMqtt + "heartbeat: {interval: 1s}", "interval: has no use with protocol: mqtt");
  Refused(kLine + "length: {size: 2}", "length: has no use with protocol: line");
  Refused(kLength + "websocket: {health_path: /}", "websocket: has no use");
  Refused(kWebSocket + "line: {delimiter: ;}", "line: has no use");
  Refused(kWebSocket + "heartbeat: {match: prefix}", "has no use without a ping");
  Refused(kRaw + "upstream_tls: {verify: false, ca: a}", "ca: has no use with verify: false");
  for (const char* key : {"balance: first", "dial: accept", "upstream_tls: true",
                          "proxy_protocol: {send: v1}", "timeouts: {connect: 1s}",
                          "heartbeat: {forward: true}", "heartbeat: {upstream_interval: 1s}"}) {
    Refused(std::string("protocol: websocket, messages: echo, ") + key, "without an upstream");
  }
}

TEST_CASE("an interval at which the gateway could not ping") {
  Refused(kBareLine + "heartbeat: {interval: 30s}",
          "shorter than timeouts.heartbeat, which is 30s");
  Refused(kBareLine + "heartbeat: {interval: 1s, forward: true}", "no ping with forward: true");
  Refused(kBareLine + "heartbeat: {upstream_interval: 1s, pong: off}", "no ping with pong: off");
  Refused(kBareLine + "heartbeat: {interval: 1s, ping: 'P*', match: pattern}", "has * or ?");
  Refused(kLength + "heartbeat: {interval: 1s}", "needs a ping and a pong");
  Refused(kLength + "heartbeat: {interval: 1s, ping: {hex: '000000??01'}, pong: {hex: 0000000102}}",
          "length field disagrees");
  Refused(kMqtt + "heartbeat: {upstream_interval: 1.5s}", "whole seconds");
}

TEST_CASE("a heartbeat or a goodbye that cannot be a frame") {
  Refused(kBareLine + "heartbeat: {ping: \"PING\\n\"}", "holds the line's delimiter");
  Refused(kBareLine + "line: {delimiter: ';;'}, heartbeat: {pong: 'OK;'}",
          "holds the line's delim");
  Refused(kLine + "line: {delimiter: '#'}, goodbye: 'BYE#'", "holds the line's delimiter");
  Refused(kBareLine + "goodbye: BYE, heartbeat: {forward: true}", "with heartbeat.forward");
  Refused(kBareLine + "heartbeat: {ping: " + std::string(255, 'x') + "}", "over 256 bytes");
  Refused(kBareLine + "heartbeat: {ping: '', match: prefix}", "every frame would be a heartbeat");
  Refused(kBareLine + "heartbeat: {pong: 'OK*', match: pattern}", "more wildcards than the ping");
  Refused(kBareLine + "heartbeat: {ping: {hex: '0 1'}}", "ping.hex: \"0 \" is not a byte");
  Refused(kLine + "line: {delimiter: '123456789'}", "longer than 8 bytes");
  Refused(kLine + "line: {delimiter: '\\r\\n'}", "needs double quotes");
  Refused(kLine + "line: {delimiter: CRLF}", "not their name");
  Refused(kLine + "line: {delimiter: {hex: '?\?'}}", "only in a ping or a pong");
  Refused(kWebSocket + "heartbeat: {ping: {hex: C0}}", "must be UTF-8");
  Refused(kLength + "heartbeat: {ping: {hex: '01'}, pong: off}", "the 4-byte header");
  Refused(kLength + "heartbeat: {ping: {hex: 0000000201}, pong: off}", "field makes it 6");
  Refused(kLength + "heartbeat: {ping: {hex: 0000000101}}", "pong: missing");
  Refused(kLength + "heartbeat: {ping: {hex: 00000000}, pong: {hex: '00000001?\?'}}",
          "past the end");
  Refused(kLength + "heartbeat: {ping: {hex: 0000000101}, pong: {hex: '000000?\?'}}",
          "wrong length");
}

TEST_CASE("an identity that the listener cannot supply or vouch for") {
  Refused(kRaw + "identity: {from: certificate}", "needs tls.client_ca");
  Refused(kRaw + "identity: {from: client_id}", "needs protocol: mqtt");
  Refused(kRaw + "identity: {from: auth}", "needs auth.url");
  Refused(kLine + "identity: {from: query, name: a, trust_client: true}", "protocol: websocket");
  Refused(kMqtt + "identity: {from: first_frame, trust_client: true}",
          "needs protocol: raw, line, length");
  Refused("protocol: websocket, messages: echo, identity: {from: response_header, name: a}",
          "needs an upstream");
  Refused(kWebSocket + "identity: {from: query, name: id}", "only what the client claims");
  Refused(kWebSocket + "identity: {from: header, trust_client: true}", "name: missing");
  Refused(kMqtt + "identity: {from: client_id, prefix: a}", "has no use with from: client_id");
  Refused(kMqtt + "identity: {duplicates: replace}", "from: missing");
  const std::string first = kLine + "identity: {from: first_frame, trust_client: true, ";
  Refused(first + "separator: ',', field: 0}", "from 1 to 256");
  Refused(first + "prefix: a, size: 2}", "only one of");
  Refused(first + "offset: 2}", "size: missing");
}

TEST_CASE("listeners that conflict") {
  const auto two = [](const std::string& first, const std::string& second) {
    return "listeners: [{listen: a:1, protocol: raw, messages: echo, " + first +
           "}, {protocol: mqtt, upstream: b:1, " + second + "}]";
  };
  CheckOneFault(two("", "listen: A:1"), "listeners[1].listen: is also the address");
  CheckOneFault(two("name: x", "listen: a:2, name: x"), "two listeners are called \"x\"");
  CheckOneFault(two("", "listen: b:1"), "this listener's own address");
  RefusedAtTop("admin: {listen: 127.0.0.1:7000}", "admin.listen");

  const auto spaces = [&](const std::string& trusting, const std::string& vouched) {
    return two("identity: {from: first_frame, trust_client: true, namespace: '" + trusting + "'}",
               "listen: a:2, identity: {from: client_id, namespace: '" + vouched + "'}");
  };
  CheckOneFault(spaces("", ""), "shares identities");
  CheckOneFault(spaces("", "devices/"), "shares identities");
  CHECK(Faults(spaces("guest/", "")).empty());
}

TEST_CASE("an address, a network or a URL that is wrong") {
  const auto upstream = [](const std::string& text, const std::string& expected) {
    Refused("protocol: raw, upstream: " + text, expected);
  };
  upstream("9000", "needs a host and a port");
  upstream("a:0", "port 0");
  upstream("'::1:80'", "in brackets");
  upstream("10.0.0.256:80", "neither an IP address nor a host name");
  upstream("tcp://a:1", "not a URL");
  upstream("'a:1, b:1'", "a list is written");
  upstream("[]", "the list is empty");
  Refused(kRaw + "limits: {allow: []}", "the list is empty");
  Refused(kRaw + "limits: {deny: 10.0.0.0/33}", "is not a network");
  Refused(kRaw + "proxy_protocol: {accept_from: 10.0.0.1/8}", "write 10.0.0.0/8 or 10.0.0.1");
  Refused(kWebSocket + "websocket: {origins: off}", "is not an origin");
  Refused(kWebSocket + "websocket: {origins: 'https://*.a'}", "has a wildcard");
  Refused(kWebSocket + "websocket: {origins: 'https://a, https://b'}", "a list is written");
  Refused(kWebSocket + "websocket: {origins: 'https://a/app'}", "write \"https://a\"");
  RefusedAtTop("events: {redis: {url: 'redis://secret@a'}}", "a user but no password");
  RefusedAtTop("events: {redis: {url: 'redis://a', tls: {ca: b}}}", "has no use unless the url");
  RefusedAtTop("events: {webhook: {url: 'https://a', tls: {key: b}}}", "needs its certificate");
  RefusedAtTop("events: {redis: {url: 'rediss://a/0?b=c'}}", "only the number of a database");
  RefusedAtTop("events: {webhook: {url: 'http://a', secret: whsec_a-b}}", "is not base64");
  RefusedAtTop("events: {webhook: {url: example.com/a}}", "is not a URL");
  CHECK(Faults("events: {redis: {url: 'redis://:hunter2/x@a'}}").find("hunter2") ==
        std::string::npos);
}

TEST_CASE("a number that is ambiguous or out of range") {
  RefusedAtTop("workers: 0", "from 1 to 256");
  RefusedAtTop("workers: 18446744073709551617", "from 1 to 256");
  RefusedAtTop("max_buffered: 256M", "is not a size");
  RefusedAtTop("max_buffered: 1.000", "is not a size");
  RefusedAtTop("max_buffered: 99999999999999GiB", "is not a size");
  RefusedAtTop("batch_delay: 2s", "at most 1s");
  RefusedAtTop("handoff: " + std::string(108, 'x'), "at most 107 bytes");
  RefusedAtTop("admin: {listen: a:1, token: off}", "cannot be off");
  Refused(kRaw + "timeouts: {lifetime_jitter: 0.1}", "is not a percentage");
  Refused(kRaw + "timeouts: {linger: off}", "cannot be off");
  Refused(kRaw + "tcp_keepalive: 500ms", "whole seconds");
  Refused(kRaw + "limits: {accept_rate: 0/s}", "is not a rate");
}

}  // namespace
}  // namespace idlegate
