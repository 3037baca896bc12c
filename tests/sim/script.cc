#include "tests/sim/script.h"

#include <algorithm>

#include "config/duration.h"
#include "config/names.h"
#include "tests/protocol/pem.h"

namespace idlegate::sim {
namespace {

using std::chrono::milliseconds;
using enum ProtocolKind;

std::string Setting(std::string_view key, Duration value) {
  const Duration whole = value == kOff ? kOff : std::chrono::ceil<milliseconds>(value);
  return std::string(key) + ": " + FormatDuration(whole) + ", ";
}

void AddSends(Habits& habits, Duration unit, Duration longest_pause, bool bulk, Random& random) {
  Duration at{};
  for (size_t count = random.Between(bulk ? 1 : 0, 5); count != 0; --count) {
    at += random.OneIn(3) ? Duration::zero() : random.Between(Duration::zero(), unit);
    const size_t size = bulk && random.OneIn(2) ? random.Between(10'000, 160'000)
                                                : random.Between(0, random.Pick({8, 40, 400}));
    const Duration pause =
        random.OneIn(4) ? random.Between(Duration(1), longest_pause) : Duration();
    habits.sends.push_back({at, size, pause});
  }
}

// The peer's own buffer empties within a small part of the time that it has to answer a ping.
void SlowDown(Habits& habits, Duration unit, Random& random) {
  habits.tick = unit / 16;
  habits.bytes_per_tick = random.Between(4096, 8192);
  habits.slow_link = random.OneIn(2);
}

void ChooseEnd(Habits& habits, Duration unit, size_t rarity, Random& random) {
  habits.finishes_after_other = !random.OneIn(4);
  if (!random.OneIn(rarity)) return;
  Duration Habits::* const end =
      random.Pick({&Habits::mute_at, &Habits::mute_at, &Habits::deaf_at, &Habits::vanish_at,
                   &Habits::reset_at, &Habits::finish_at, &Habits::finish_at, &Habits::close_at});
  habits.*end = random.OneIn(8) ? Duration::zero() : random.Between(Duration::zero(), 5 * unit);
}

}  // namespace

const std::string& CertificatePath() {
  static const Pem pem("gateway.test", "IP:127.0.0.1");
  static const std::string path = pem.path();
  return path;
}

Script::Script(Random& random) {
  dialect.protocol = random.Pick({kRaw, kLine, kLine, kLength, kWebSocket, kMqtt});
  dialect.keep_alive_seconds = random.Pick({1, 2, 20});
  unit = dialect.protocol == kMqtt ? milliseconds(1500) * dialect.keep_alive_seconds
                                   : milliseconds(random.Pick({480, 3000, 30'000}));
  horizon = 14 * unit;
  erratic = !random.OneIn(3);
  ChooseSettings(random);
  for (size_t count = random.Between(1, 4); count != 0; --count) AddVisit(random);
  for (size_t count = random.Between(0, 3); count != 0; --count) {
    using enum Incident::Kind;
    incidents.push_back({random.Between(Duration::zero(), 8 * unit),
                         random.Pick({kStall, kStall, kKick, kReload, kTakeOver, kSinksFull}),
                         random.Between(Duration::zero(), 3 * unit), random.Between(1, 3)});
  }
  std::ranges::stable_sort(visits, {}, &Visit::at);
  std::ranges::stable_sort(incidents, {}, &Incident::at);
}

void Script::ChooseSettings(Random& random) {
  const ProtocolKind protocol = dialect.protocol;
  const bool framed = protocol != kRaw;
  relayed_ = protocol == kMqtt || !random.OneIn(4);
  pings_ = protocol == kWebSocket || (framed && protocol != kMqtt && !random.OneIn(3));
  tls = random.OneIn(24);
  upstream_tls = relayed_ && random.OneIn(32);
  proxied = random.OneIn(6);

  yaml = "workers: " + std::to_string(random.Between(1, 2)) + "\n";
  yaml += "listeners:\n- listen: 127.0.0.1:7000\n";
  const auto add = [&](const std::string& line) { yaml += "  " + line + "\n"; };
  add("protocol: " + std::string(ConfigName(protocol)));
  if (relayed_) {
    add(random.OneIn(4) ? "upstream: [127.0.0.1:9001, 127.0.0.1:9000]"
                        : "upstream: 127.0.0.1:9000");
    if (dialect.Greeting().empty()) add(random.Pick({"dial: accept", "dial: first_byte"}));
  } else {
    add(framed && random.OneIn(2) ? "messages: event" : "messages: echo");
  }
  if (tls) add("tls: {certificate: " + CertificatePath() + ", key: " + CertificatePath() + "}");
  if (upstream_tls) add("upstream_tls: {ca: " + CertificatePath() + "}");
  if (proxied) add("proxy_protocol: {accept_from: [127.0.0.1/32]}");
  if (!dialect.Greeting().empty() && random.OneIn(4)) {
    add("auth: {url: 'http://127.0.0.1:1/'}");
    if (protocol == kMqtt) add("identity: {from: client_id, duplicates: refuse}");
  }
  if ((protocol == kLine || protocol == kLength) && random.OneIn(2)) add("goodbye: BYE {reason}");

  std::string heartbeat;
  if (protocol == kLine) heartbeat = "match: prefix, ";
  if (protocol == kLength)
    heartbeat =
        "ping: {hex: '00000002 01 ?"
        "?'}, pong: {hex: '00000002 02 ?"
        "?'}, ";
  if (pings_) heartbeat += Setting("interval", unit / 3);
  const bool pings_upstream = framed && relayed_ && random.OneIn(3);
  if (pings_upstream)
    heartbeat += Setting("upstream_interval", std::chrono::ceil<std::chrono::seconds>(unit));
  if (!heartbeat.empty()) add("heartbeat: {" + heartbeat + "}");

  const auto sometimes = [&](Duration value) { return random.OneIn(3) ? value : kOff; };
  std::string timeouts = Setting("heartbeat", framed ? unit : sometimes(unit));
  timeouts += Setting("idle", framed ? sometimes(3 * unit) : 3 * unit);
  timeouts += Setting("client_idle", sometimes(4 * unit));
  timeouts += Setting("lifetime", sometimes(6 * unit));
  timeouts += Setting("write", random.Pick({unit / 2, 2 * unit}));
  timeouts += Setting("linger", unit / 2) + Setting("handshake", unit);
  if (relayed_) timeouts += Setting("half_close", 2 * unit) + Setting("connect", unit);
  if (pings_upstream) timeouts += Setting("upstream", 2 * unit);
  add("timeouts: {" + timeouts + "}");
}

void Script::AddVisit(Random& random) {
  Visit& visit = visits.emplace_back();
  visit.at = random.Between(Duration::zero(), 3 * unit);
  visit.connect_delay = random.OneIn(3) ? random.Between(Duration::zero(), unit / 8) : Duration();
  visit.auth_delay = random.Between(Duration::zero(), 2 * unit);
  visit.denied = random.OneIn(6);
  visit.calm = !random.OneIn(4);
  for (const Side side : kSides) {
    Habits& habits = visit.habits[side];
    const bool client = side == Side::kClient;
    const Duration longest_pause = client || visit.calm ? unit / 16 : 3 * unit;
    AddSends(habits, unit, longest_pause, !visit.calm && random.OneIn(2), random);
    if (!visit.calm && random.OneIn(2)) SlowDown(habits, unit, random);
    const bool may_ping = dialect.protocol != kRaw && (client || dialect.protocol != kMqtt);
    if (may_ping && ((client && !pings_) || random.OneIn(2))) {
      habits.beat_every = random.Between(unit / 4, unit / 2);
    }
    ChooseEnd(habits, unit, client ? 2 : 4, random);
  }
}

}  // namespace idlegate::sim
