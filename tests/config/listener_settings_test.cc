// A listener's settings survive being saved as text, also from one release to another.
#include "config/listener_settings.h"

#include <algorithm>
#include <stdexcept>

#include "tests/config/every_key.h"
#include "tests/config/helpers.h"

namespace idlegate {
namespace {

using namespace std::chrono_literals;

ListenerConfig Restored(const ListenerSettings& settings) {
  return RestoreListener(settings, Protocols());
}

void CheckRoundTrip(const ListenerConfig& listener) {
  CAPTURE(listener.name);
  const ListenerSettings saved = SaveListener(listener);
  CHECK(Restored(saved) == listener);
  const auto is_printable = [](char c) { return c >= ' ' && c <= '~'; };
  CHECK(std::ranges::all_of(saved, [&](const auto& setting) {
    return std::ranges::all_of(setting.first + setting.second, is_printable);
  }));
}

TEST_CASE("a listener from a file is restored exactly, with what its rules derived") {
  for (const auto& listener : Parse(kEverything).listeners) CheckRoundTrip(*listener);
  CheckRoundTrip(Listener(kWebSocket + "timeouts: {heartbeat: 1ms}, limits: {accept_rate: 1/h}"));
  CheckRoundTrip(Listener(kWebSocket + "websocket: {origins: []}"));
  CheckRoundTrip(Listener(kBareLine + "heartbeat: {ping: '', pong: off}"));
  CheckRoundTrip(Listener(kBareLine + "heartbeat: off"));
  CheckRoundTrip(Listener(kRaw + "auth: {url: 'https://a:b@c/?d', tls: {ca: '$${e}'}}"));
}

TEST_CASE("any bytes are restored, also in settings that no file could give") {
  std::string bytes;
  for (int byte = 0; byte < 256; ++byte) bytes += static_cast<char>(byte);
  ListenerConfig listener = Listener(kMqtt);
  listener.heartbeat.ping = BytePattern{bytes, std::vector<bool>(256, true)};
  listener.heartbeat.pong = BytePattern{bytes, std::vector<bool>(256, false)};
  listener.line_delimiter = listener.identity.name_space = bytes;
  listener.goodbye = "!";
  listener.websocket.origins = {"", bytes, ""};
  listener.upstreams = {{bytes, 0}, {"", 65535}};
  listener.messages = Messages::kEcho;
  listener.timeouts.lifetime_jitter = 1.0 / 3;
  CheckRoundTrip(listener);
}

TEST_CASE("each type of setting keeps the spelling that other releases read") {
  const ListenerSettings spellings{
      {"protocol", "length"},
      {"upstream", "a|1,::1|2,"},
      {"balance", "hash"},
      {"length.endian", "false"},
      {"length.adjust", "-1"},
      {"heartbeat.ping", "%00a?%00"},
      {"goodbye", "!"},
      {"timeouts.heartbeat", "1500000000"},
      {"timeouts.write", "off"},
      {"timeouts.lifetime_jitter", "0.025"},
      {"upstream_tls", "true"},
      {"limits.deny", "%FD%00%00%00%00%00%00%00%00%00%00%00%00%00%00%00|8,"}};
  const ListenerSettings saved = SaveListener(Listener(
      "protocol: length, upstream: [a:1, '[::1]:2'], balance: hash, upstream_tls: true, "
      "length: {size: 1, offset: 2, endian: little, adjust: -1}, limits: {deny: 'fd00::/8'}, "
      "heartbeat: {ping: {hex: '00 61 ?\?'}, pong: off, match: prefix}, "
      "timeouts: {heartbeat: 1.5s, write: off, lifetime_jitter: 2.5%}"));
  for (const auto& setting : spellings) {
    CHECK_MESSAGE(std::ranges::count(saved, setting) == 1, setting.first);
  }
}

TEST_CASE("an unknown setting is ignored, and a missing one has its default") {
  const ListenerConfig listener =
      Restored({{"later", "1"}, {"protocol", "line"}, {"timeouts.later", "%"}, {"name", "a"}});
  CHECK(listener.name == "a");
  CHECK(listener.timeouts == Timeouts{});
  CHECK_FALSE(listener.auth);
}

TEST_CASE("a saved value that this release cannot use is refused by its key") {
  const ListenerSettings bad{{"protocol", "later"},
                             {"balance", "later"},
                             {"limits.accept_rate", "nan"},
                             {"timeouts.lifetime_jitter", "2"},
                             {"length.size", "9"},
                             {"length.size", "0"},
                             {"length.offset", "249"},
                             {"timeouts.idle", "-1"},
                             {"timeouts.idle", "1s"},
                             {"auth", "yes"},
                             {"name", "%4"},
                             {"heartbeat.ping", "?"},
                             {"listen", "a|65536"},
                             {"upstream", "a|1"},
                             {"limits.deny", "a|8,"},
                             {"limits.deny", "0123456789abcdef|129,"}};
  for (const auto& setting : bad) {
    CAPTURE(setting.second);
    CHECK_THROWS_WITH_AS(Restored({setting, {"protocol", "line"}}),
                         doctest::Contains(setting.first.c_str()), std::runtime_error);
  }
  CHECK_THROWS_AS(Restored({}), std::runtime_error);
}

}  // namespace
}  // namespace idlegate
