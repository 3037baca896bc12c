// Presets and routes: which keys win, and what is refused.
#include "config/presets.h"

#include "config/listener_settings.h"
#include "tests/config/helpers.h"

namespace idlegate {
namespace {

using namespace std::chrono_literals;

const std::string kOcpp = "preset: ocpp, upstream: a:1, ";

std::string WithRoutes(const std::string& keys, const std::string& routes) {
  return WithListener(keys + "routes: [" + routes + "]");
}

std::string Route(const std::string& name, const std::string& keys) {
  return "{name: " + name + ", protocol: websocket, upstream: a:1, " + keys + "}, ";
}

TEST_CASE("every use of a preset is refused with a reason, or reads back and moves as it is") {
  for (const Preset& preset : Presets()) {
    const std::string needed = preset.name == "queclink" ? "timeouts: {heartbeat: 1h}, "
                               : preset.name == "dtu"    ? "heartbeat: {ping: hi}, "
                                                         : "";
    const std::string keys = "preset: " + std::string(preset.name) + ", " + needed;
    CHECK(Faults(WithListener(keys + "upstream: a:1")).empty());
    for (const char* use : {"upstream: a:1", "messages: discard", "upstream: a:1, reconnect: true",
                            "upstream: a:1, auth: {url: 'http://a/'}",
                            "upstream: a:1, heartbeat: {forward: false}"}) {
      const std::string text = WithListener(keys + use);
      CAPTURE(text);
      if (const std::string faults = Faults(text); !faults.empty()) {
        CHECK((faults.find(", since ") != std::string::npos ||
               faults.find(" to relay to") != std::string::npos ||
               faults.find("duplicate key") != std::string::npos));
        continue;
      }
      const Config config = Parse(text);
      const ListenerConfig& listener = *config.listeners[0];
      CHECK(DescribeConfig(Parse(DescribeConfig(config))) == DescribeConfig(config));
      CHECK(RestoreListener(SaveListener(listener), Protocols()) == listener);
    }
  }
}

TEST_CASE("the user's keys override a preset's, within maps too") {
  const ListenerConfig plain = Listener(kOcpp);
  CHECK(
      (plain.heartbeat.forward && plain.identity.from == IdentitySource::kOff && !plain.reconnect));
  const ListenerConfig own =
      Listener(kOcpp + "timeouts: {heartbeat: 9s}, heartbeat: {forward: false, negotiated: off}");
  CHECK(own.timeouts.heartbeat == 9s);
  CHECK((!own.heartbeat.forward && !own.heartbeat.negotiated));
  CHECK(own.heartbeat.rules == plain.heartbeat.rules);
  CHECK(own.heartbeat.upstream_interval == 5min);
  CHECK(Listener("preset: socket.io, upstream: a:1, websocket: {http: relay}")
            .websocket.http_paths.empty());
  CHECK(
      Listener("preset: signalr, upstream: a:1, websocket: {http_paths: a}").websocket.relays_http);
  CHECK_FALSE(
      Listener("preset: signalr, upstream: a:1, websocket: {http: off}").websocket.relays_http);
}

TEST_CASE("trust_client or auth turns on a preset's name, and another source replaces it") {
  const std::string irc = "preset: irc, upstream: a:1, ";
  CHECK(Listener(kOcpp + "identity: {trust_client: true}").identity.from == IdentitySource::kPath);
  CHECK(Listener(kOcpp + "auth: {url: 'http://a/'}").identity.from == IdentitySource::kPath);
  CHECK(Listener(irc + "auth: {url: 'http://a/'}, identity: {from: auth}").identity.regex.empty());
  CHECK(Listener(irc + "identity: {trust_client: true, prefix: 'A '}").identity.regex.empty());
  CHECK_FALSE(Listener("preset: mqtt-ws, upstream: a:1, identity: {trust_client: true}")
                  .identity.trust_client);
  CheckOneFault(WithListener(kOcpp + "identity: {duplicates: replace}"),
                "only what the client claims");
}

TEST_CASE("a wrong preset, regex or rule is one fault that names its cause") {
  const auto check = [](const std::string& keys, const std::string& fault) {
    CheckOneFault(WithListener(keys), fault);
  };
  check("preset: socketio, upstream: a:1", "did you mean socket.io?");
  check("preset: socket.io, upstream: a:1, reconnect: true", "since the backend holds");
  check(kBareLine + R"(heartbeat: {match: json, ping: '{"type": "ping"}'})", "has white space");
  check(kBareLine + R"(heartbeat: {match: json, ping: '["ping"]'})", "for brackets");
  check(kBareLine + R"(heartbeat: {match: regex, ping: 'HB\r\n'})", "the line's delimiter");
  check(kBareLine + "heartbeat: {between_frames: FF}", "two characters");
  check(kLength + "heartbeat: {between_frames: {hex: '00'}}", "a frame can start too");
  check("preset: gt06, upstream: a:1, heartbeat: off", "cannot be off on gt06");
  check(kBareLine + "heartbeat: {match: regex, ping: '(a'}", "ping: is not a regular expression");
  check(kBareLine + "heartbeat: {match: regex, ping: '(a)', pong: $2}", "has no such group");
  check(kBareLine + "heartbeat: {match: regex, ping: a, interval: 1s}", "a ping that is a regex");
  check(kBareLine + "heartbeat: {rules: [{from: client}]}", "rules[0]: needs a ping or a pong");
  check(kBareLine + "heartbeat: {rules: [{ping: a, form: client}]}", "did you mean from?");
  check(kBareLine + R"(heartbeat: {rules: [{ping: "a\n"}]})", "rules[0].ping: holds the line's");
  check(kLength + "length: {magic: abc, offset: 2}", "must cover the magic");
  check(kLine + "identity: {from: first_frame, trust_client: true, regex: a}", "has no group");
  check(kWebSocket + "identity: {from: path, trust_client: true, send_header: Host}", "may set");
  check(kWebSocket + "websocket: {http_paths: a}", "without http: relay");
}

TEST_CASE("a route inherits what it has a use for, and that wins over its preset") {
  const Config config = Parse(
      WithRoutes("name: edge, upstream: a:1, timeouts: {idle: 1m, heartbeat: 7s}, "
                 "websocket: {origins: a.example}, identity: {trust_client: true}, "
                 "tls: {certificate: c, key: k}, ",
                 "{name: ev, path: /ocpp/, preset: ocpp, timeouts: {idle: 2m}}, "
                 "{name: meters, alpn: mqtt, protocol: mqtt, upstream: b:1}, "
                 "{name: rest, host: '*.Example.com.', protocol: websocket, messages: echo}"));
  const ListenerConfig& port = *config.listeners[0];
  const ListenerConfig& chargers = *port.routes[0];
  CHECK(chargers.label() == "edge/ev");
  CHECK((chargers.timeouts.idle == 2min && chargers.timeouts.heartbeat == 7s));
  CHECK((chargers.identity.from == IdentitySource::kPath && chargers.websocket.origins));
  CHECK((port.routes[1]->identity.from == IdentitySource::kOff &&
         !port.routes[1]->websocket.origins));
  CHECK(port.routes[2]->upstreams.empty());
  CHECK(port.routes[2]->match.hosts == std::vector<std::string>{"*.example.com"});
  CHECK(port.tls->alpn == std::vector<std::string>{"http/1.1", "mqtt"});
  const std::string described = DescribeConfig(config);
  CHECK(DescribeConfig(Parse(described)) == described);
  CHECK(RestoreListener(SaveListener(chargers), Protocols()) == chargers);
}

TEST_CASE("routes that cannot work are refused, and an inherited fault is reported once") {
  const std::string two = Route("a", "path: /a") + Route("b", "path: /b");
  CheckOneFault(WithRoutes("timeouts: {idel: 1s}, ", two), "did you mean idle?");
  CheckOneFault(WithRoutes("", ""), "at least one route");
  CheckOneFault(WithRoutes("", two + Route("a", "")), "two routes are called");
  CheckOneFault(WithRoutes("", two + Route("c", "path: /A/admin")), "is never reached");
  CheckOneFault(WithRoutes("", Route("a", "host: '*.a'") + Route("b", "host: b.c.a")),
                "never reached");
  CheckOneFault(WithRoutes("", Route("a", "limits: {connections: 1}")), "belongs to the listener");
  CheckOneFault(WithRoutes("", Route("a", "alpn: a")), "needs tls");
  CheckOneFault(WithRoutes("", Route("a", "path: /a/../b")), "takes plain segments");
  CheckOneFault(WithRoutes("", Route("a", "host: 'a:80'")), "it takes no port");
  CheckOneFault(WithRoutes("", "{name: a, path: /a, " + kMqtt + "}"), "path: has no use");
  CheckOneFault(WithRoutes("", "{name: a, protocol: raw, upstream: 127.0.0.1:7000}"),
                "own address");
  CheckOneFault(WithRoutes("", Route("a", "identity: {from: path, trust_client: true}") +
                                   "{name: m, " + kMqtt + "identity: {from: client_id}}"),
                "shares identities with the route");
  CheckOneFault(WithRoutes("", Route("a", "path: '/a/:id'")), "takes plain segments");
  CheckOneFault(WithRoutes("", two + "{name: n, preset: nats, upstream: b:1}"),
                "wait for their server");
  CheckOneFault(WithRoutes("", Route("a", "auth: {url: 'http://a/'}") + "{name: r, " + kRaw + "}"),
                "would pass any request");
  CHECK(Faults(WithRoutes("", Route("a", "path: /a") + Route("b", "path: /ab"))).empty());
}

}  // namespace
}  // namespace idlegate
