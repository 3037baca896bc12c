// What a good file turns into.
#include <cstdlib>

#include "tests/config/every_key.h"
#include "tests/config/helpers.h"

namespace idlegate {
namespace {

using namespace std::chrono_literals;

void CheckProcess(const Config& config) {
  CHECK(config.workers == 3);
  CHECK(config.batch_delay == 0s);
  CHECK(config.drain_delay == 2s);
  CHECK(config.drain == 9s);
  CHECK(config.max_buffered == 1536 * 1024);
  CHECK(config.node == "gw 1");
  CHECK(config.log == LogConfig{LogLevel::kDebug, true});
  CHECK(config.admin->listen == HostPort{"::1", 7001});
  CHECK_FALSE(config.events.to_stdout);
  CHECK(config.events.history == 0);
  CHECK(config.events.redis->prefix == "gw");
  CHECK(config.events.redis->max_size == 1 << 20);
  CHECK(config.events.max_size == 8 << 20);
  CHECK(config.events.webhook->types.Has(EventType::kOpen));
  CHECK_FALSE(config.events.webhook->types.Has(EventType::kClose));
  CHECK(config.state == "/etc/gw/lib/gw");
  CHECK(config.handoff == "/etc/gw/run/gw.sock");
}

void CheckTrackers(const ListenerConfig& listener) {
  CHECK(listener.name == "trackers");
  CHECK(listener.upstreams == std::vector<HostPort>{{"one.example", 1}, {"::1", 2}});
  CHECK(listener.balance == Balance::kHash);
  CHECK(listener.dial == Dial::kAccept);
  CHECK(listener.line_delimiter == "#");
  CHECK(listener.heartbeat.ping->bytes == "*HQ,*");
  CHECK(listener.heartbeat.match == Match::kPattern);
  const Timeouts& t = listener.timeouts;
  CHECK(std::vector{t.heartbeat, t.idle, t.client_idle, t.lifetime, t.handshake, t.connect,
                    t.upstream, t.write, t.half_close,
                    t.linger} == std::vector<Duration>{1s, 2s, 3s, 4s, 5s, 6s, 7s, 8s, 9s, 10s});
  CHECK(t.lifetime_jitter == 0.025);
  CHECK(listener.client_keepalive == 20s);
  CHECK(listener.upstream_keepalive == 20s);
  CHECK(listener.goodbye == "BYE {reason}");
  CHECK(listener.identity.field == 1);
  CHECK(listener.identity.duplicates == Duplicates::kReplace);
  CHECK(listener.identity.offline_grace == 3s);
  CHECK(listener.identity.name_space == "gps/");
  CHECK(listener.auth->timeout == 1s);
  CHECK(listener.tls->certificate == "/etc/gw/c.pem");
  CHECK(listener.tls->key == "/k.pem");
  CHECK(listener.tls->client_ca == "/etc/gw/ca.pem");
  CHECK(listener.upstream_tls->server_name == "inner");
  CHECK(listener.upstream_tls->alpn == std::vector<std::string>{"a", "b"});
  CHECK(listener.proxy_protocol.send == ProxyVersion::kV2);
  CHECK(listener.proxy_protocol.accept_from ==
        std::vector<Cidr>{{{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 255, 255, 10}, 104},
                          {{0xfd}, 8},
                          {{0, 0, 0, 0, 0, 0, 0, 0, 0, 0, 255, 255, 192, 0, 2, 1}, 128}});
  CHECK(listener.limits.connections == 5);
  CHECK(listener.limits.per_address == 2);
  CHECK(listener.limits.accept_rate == 10.0);
  CHECK(listener.limits.max_message == 2000);
  CHECK(listener.limits.allow.at(0).prefix_bits == 96);
}

void CheckEverything(const Config& config) {
  CheckProcess(config);
  REQUIRE(config.listeners.size() == 5);
  CheckTrackers(*config.listeners[0]);

  const ListenerConfig& binary = *config.listeners[1];
  CHECK(binary.name == "localhost:7002");
  CHECK(binary.messages == Messages::kEvent);
  CHECK_FALSE(binary.length.big_endian);
  CHECK(binary.length.adjust == -4);
  CHECK(binary.heartbeat.ping ==
        BytePattern{std::string("\x78\x78\x05\0\0", 5), {false, false, false, false, true}});
  CHECK(binary.identity.offset == 4);
  CHECK(binary.identity.encoding == IdentityEncoding::kBcd);
  CHECK(*binary.limits.accept_rate == doctest::Approx(7.0 / 60).epsilon(0.001));

  const ListenerConfig& web = *config.listeners[2];
  CHECK(web.websocket.origins == std::vector<std::string>{"https://example.com", "http://a:8080"});
  CHECK(web.websocket.health_path == "/up");
  CHECK(web.upstream_tls->verify);
  CHECK(web.identity.name == "X-User");
  CHECK(config.listeners[3]->heartbeat.upstream_interval == 5min);
}

TEST_CASE("every key reaches its setting") {
  const Config config = Parse(kEverything);
  CheckEverything(config);
  CHECK(config.admin->token == "hunter2");
  CHECK(config.events.webhook->secret == "hunter2");
  CHECK(config.events.redis->url == "redis://:hunter2@cache:6379/1");
}

TEST_CASE("the description holds every setting and no secret") {
  const std::string described = DescribeConfig(Parse(kEverything));
  CAPTURE(described);
  CHECK(described.find("hunter2") == std::string::npos);
  const Config again = Parse(described);
  CheckEverything(again);
  CHECK(again.events.webhook->url == "https://user:***@example.com/a?***");
  CHECK(DescribeConfig(again) == described);
}

TEST_CASE("the defaults of the process") {
  const Config config = Parse(WithListener(kRaw));
  CHECK_FALSE(config.workers);
  CHECK_FALSE(config.admin);
  CHECK_FALSE(config.node.empty());
  CHECK(config.handoff.empty());
  CHECK(config.events == EventsConfig{});
  CHECK(config.listeners[0]->name == "127.0.0.1:7000");
}

TEST_CASE("with heartbeat: off no line is a heartbeat") {
  const Config config = Parse(WithListener(kBareLine + "heartbeat: off, goodbye: BYE"));
  const ListenerConfig again = *Parse(DescribeConfig(config)).listeners.at(0);
  CHECK_FALSE(again.heartbeat.ping);
  CHECK_FALSE(again.heartbeat.pong);
  CHECK(again.goodbye == "BYE");
  CheckOneFault(WithListener(kWebSocket + "heartbeat: off"), "cannot be off on websocket");
}

TEST_CASE("off is never taken for a name") {
  CHECK(Listener(kRaw + "upstream_tls: {alpn: off}").upstream_tls->alpn.empty());
  CHECK(
      Listener(kMqtt + "identity: {from: client_id, namespace: off}").identity.name_space.empty());
}

TEST_CASE("the defaults follow the protocol") {
  const ListenerConfig raw = Listener(kRaw);
  CHECK(raw.dial == Dial::kAccept);
  CHECK(raw.timeouts.heartbeat == kOff);
  CHECK(raw.timeouts.idle == 10min);
  CHECK(raw.timeouts.half_close == kOff);

  const ListenerConfig line = Listener(kLine);
  CHECK(line.dial == Dial::kFirstByte);
  CHECK(line.balance == Balance::kLeastConnections);
  CHECK(line.heartbeat.ping->bytes == "PING");
  CHECK(line.heartbeat.pong->bytes == "PONG");
  CHECK(line.heartbeat.interval == kOff);
  CHECK(line.timeouts.idle == kOff);
  CHECK(line.timeouts.half_close == 60s);

  CHECK_FALSE(Listener(kLength).heartbeat.ping);
  CHECK_FALSE(Listener(kWebSocket).heartbeat.ping);
  CHECK(Listener(kWebSocket).timeouts.heartbeat == 60s);
  CHECK(Listener(kMqtt).balance == Balance::kFirst);
}

TEST_CASE("a WebSocket is pinged at a third of its timeout, wherever the gateway can ping") {
  CHECK(Listener(kWebSocket).heartbeat.interval == 20s);
  CHECK(Listener(kWebSocket).heartbeat.interval_is_derived);
  CHECK(Listener(kWebSocket + "timeouts: {heartbeat: 9s}").heartbeat.interval == 3s);
  CHECK(Listener(kWebSocket + "timeouts: {heartbeat: off}").heartbeat.interval == kOff);
  for (const char* key : {"interval: off", "forward: true", "pong: off"}) {
    const HeartbeatConfig heartbeat = Listener(kWebSocket + "heartbeat: {" + key + "}").heartbeat;
    CHECK(heartbeat.interval == kOff);
    CHECK_FALSE(heartbeat.interval_is_derived);
  }
}

TEST_CASE("the kernel probes every upstream, and each client that may have no deadline") {
  CHECK(Listener(kRaw).client_keepalive == 60s);
  CHECK(Listener(kLine).client_keepalive == kOff);
  CHECK(Listener(kLine).upstream_keepalive == 60s);
  CHECK(Listener(kMqtt + "timeouts: {heartbeat: 1m}").client_keepalive == 60s);
  CHECK(Listener(kRaw + "tcp_keepalive: off").client_keepalive == kOff);
  CHECK(Listener(kRaw + "tcp_keepalive: off").upstream_keepalive == kOff);
}

TEST_CASE("heartbeats that devices use are accepted") {
  CHECK(Listener(kBareLine + "heartbeat: {ping: '', pong: off}").heartbeat.pong_off);
  CHECK(Listener(kBareLine + "heartbeat: {ping: HB, pong: HB, interval: 1s}").heartbeat.interval ==
        1s);
  CHECK(Listener(kBareLine + "heartbeat: {pong: '*', match: pattern, forward: true}")
            .heartbeat.forward);
  CHECK(Listener(kLength + "heartbeat: {ping: {hex: 0000000901}, match: prefix, forward: true}")
            .heartbeat.ping->bytes.size() == 5);
}

TEST_CASE("the shipped file binds loopback unless the environment says otherwise") {
  const auto hosts = [] {
    const Config config = LoadConfig(SOURCE_DIR "/server.yaml", Protocols());
    return FormatHostPort(config.listeners.at(0)->listen) + " " +
           FormatHostPort(config.admin->listen);
  };
  unsetenv("IDLEGATE_HOST");
  CHECK(hosts() == "127.0.0.1:7000 127.0.0.1:7001");
  setenv("IDLEGATE_HOST", "0.0.0.0", 1);
  CHECK(hosts() == "0.0.0.0:7000 0.0.0.0:7001");
}

}  // namespace
}  // namespace idlegate
