#include "tests/sim/script.h"

#include <algorithm>

#include "config/duration.h"
#include "config/names.h"
#include "tests/protocol/pem.h"
#include "tests/sim/visits.h"

namespace idlegate::sim {
namespace {

using std::chrono::milliseconds;
using std::chrono::seconds;
using enum ProtocolKind;

std::string Setting(std::string_view key, Duration value) {
  const Duration whole = value == kOff ? kOff : std::chrono::ceil<milliseconds>(value);
  return std::string(key) + ": " + FormatDuration(whole) + ", ";
}

}  // namespace

const std::string& CertificatePath() {
  static const Pem pem("gateway.test", "IP:127.0.0.1");
  static const std::string path = pem.path();
  return path;
}

Script::Script(Random& random) {
  crowded = random.OneIn(24);
  pressed = random.OneIn(crowded ? 2 : 5);
  dialect.protocol = random.Pick({kRaw, kLine, kLine, kLength, kWebSocket, kWebSocket, kMqtt});
  // The rules at `max_buffered` go by seconds, and a wait there is polled every 2 ms.
  dialect.keep_alive_seconds = pressed ? 2 : random.Pick({1, 2, 20});
  unit = dialect.protocol == kMqtt ? milliseconds(1500) * dialect.keep_alive_seconds
         : pressed                 ? milliseconds(random.Pick({480, 3000, 3000}))
                                   : milliseconds(random.Pick({480, 3000, 30'000}));
  horizon = 14 * unit;
  erratic = !random.OneIn(3);
  ChooseSettings(random);
  ChooseAdmission(random);
  ChooseTiming(random);
  visits = ChooseVisits(*this, random);
  for (size_t count = random.Between(0, 3); count != 0; --count) AddIncident(random);
  std::ranges::stable_sort(incidents, {}, &Incident::at);
}

void Script::ChooseSettings(Random& random) {
  const ProtocolKind protocol = dialect.protocol;
  const bool framed = protocol != kRaw;
  relayed = protocol == kMqtt || !random.OneIn(pressed ? 2 : 4);
  publishes = !relayed && framed && !random.OneIn(pressed ? 4 : 2);
  tls = !crowded && random.OneIn(24);
  upstream_tls = !crowded && relayed && random.OneIn(32);
  proxied = random.OneIn(6);

  yaml = "workers: " + std::to_string(random.Between(1, 2)) + "\n";
  if (pressed) yaml += "max_buffered: " + std::to_string(random.Pick({24, 64, 160})) + "KiB\n";
  yaml += "listeners:\n- listen: 127.0.0.1:7000\n";
  Add("protocol: " + std::string(kProtocolNames[static_cast<size_t>(protocol)]));
  if (relayed) {
    Add(random.OneIn(4) ? "upstream: [127.0.0.1:9001, 127.0.0.1:9000]"
                        : "upstream: 127.0.0.1:9000");
    if (!dialect.greets()) Add(random.Pick({"dial: accept", "dial: first_byte"}));
  } else {
    Add(publishes ? "messages: event" : "messages: echo");
  }
  if (tls) Add("tls: {certificate: " + CertificatePath() + ", key: " + CertificatePath() + "}");
  if (upstream_tls) Add("upstream_tls: {ca: " + CertificatePath() + "}");
  if (proxied) Add("proxy_protocol: {accept_from: [127.0.0.1/32]}");
  if ((protocol == kLine || protocol == kLength) && random.OneIn(2)) Add("goodbye: BYE {reason}");
}

void Script::ChooseAdmission(Random& random) {
  const ProtocolKind protocol = dialect.protocol;
  named = protocol != kRaw && random.OneIn(2);
  hooked = random.OneIn(named || dialect.greets() ? 3 : 12);
  dialect.logs_in = (named || hooked) && !dialect.greets();
  if (hooked) Add("auth: {url: 'http://127.0.0.1:1/', " + Setting("timeout", 2 * unit) + "}");
  if (!named) return;

  std::string identity = protocol == kMqtt           ? "from: client_id, "
                         : dialect.logs_in           ? "from: first_frame, prefix: 'ID ', "
                         : hooked && random.OneIn(2) ? "from: auth, "
                                                     : "from: header, name: X-Name, ";
  if (protocol != kMqtt && !hooked) identity += "trust_client: true, ";
  if (random.OneIn(4)) identity += Setting("offline_grace", unit / 2);
  identity += random.Pick({"duplicates: allow", "duplicates: replace", "duplicates: replace",
                           "duplicates: refuse", "duplicates: refuse"});
  Add("identity: {" + identity + "}");
}

void Script::ChooseTiming(Random& random) {
  const ProtocolKind protocol = dialect.protocol;
  const bool framed = protocol != kRaw;
  pings = protocol == kWebSocket || (framed && protocol != kMqtt && !random.OneIn(3));
  const bool pings_upstream = framed && relayed && random.OneIn(3);
  backends_answer_pings = protocol != kWebSocket || pings_upstream || !random.OneIn(4);

  std::string heartbeat;
  if (protocol == kLine) heartbeat = "match: prefix, ";
  if (protocol == kLength)
    heartbeat =
        "ping: {hex: '00000002 01 ?"
        "?'}, pong: {hex: '00000002 02 ?"
        "?'}, ";
  if (pings) heartbeat += Setting("interval", unit / 3);
  if (pings_upstream) heartbeat += Setting("upstream_interval", std::chrono::ceil<seconds>(unit));
  if (!heartbeat.empty()) Add("heartbeat: {" + heartbeat + "}");

  const auto sometimes = [&](Duration value) { return random.OneIn(3) ? value : kOff; };
  std::string timeouts = Setting("heartbeat", framed ? unit : sometimes(unit));
  timeouts += Setting("idle", framed ? sometimes(3 * unit) : 3 * unit);
  timeouts += Setting("client_idle", sometimes(4 * unit));
  timeouts += Setting("lifetime", sometimes(6 * unit));
  timeouts += Setting("write", random.Pick({unit / 2, 2 * unit}));
  timeouts += Setting("linger", unit / 2) + Setting("handshake", unit);
  if (relayed) timeouts += Setting("half_close", 2 * unit) + Setting("connect", unit);
  if (pings_upstream || (relayed && dialect.greets())) timeouts += Setting("upstream", 2 * unit);
  Add("timeouts: {" + timeouts + "}");
}

void Script::AddIncident(Random& random) {
  using enum Incident::Kind;
  Incident& incident = incidents.emplace_back(
      Incident{random.Between(Duration::zero(), 8 * unit),
               random.Pick({kStall, kStall, kKick, kReload, kTakeOver}),
               random.Between(Duration::zero(), 3 * unit), random.Between(1, 3)});
  if (hooked && random.OneIn(6)) {
    incident.kind = kHookHangs;
  } else if (publishes && random.OneIn(2)) {
    incident.kind = kSinksFull;
    // It often lasts a visit through, but not for minutes, since the wait is polled every 2 ms.
    incident.length = std::min<Duration>(2 * incident.length, seconds(40));
    incident.at = visits[random.Between(0, visits.size() - 1)].at + incident.at / 16;
    return;
  } else if (relayed && random.OneIn(3)) {
    incident.kind = random.Pick({kUpstreamRefuses, kUpstreamBlackHoled, kUpstreamFrozen});
    const bool probed = dialect.protocol == kWebSocket;
    if ((probed || incident.kind == kUpstreamFrozen) && random.OneIn(2)) {
      // It begins among running sessions, and outlasts `timeouts.upstream`.
      incident = {unit + incident.at / 2, kUpstreamFrozen, incident.length + 4 * unit};
      return;
    }
  } else {
    return;
  }
  // These matter most while clients arrive.
  incident.at /= 3;
}

}  // namespace idlegate::sim
