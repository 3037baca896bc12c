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
  if (random.OneIn(2)) {
    dialect.protocol = static_cast<ProtocolKind>(
        random.Between(static_cast<size_t>(kLineRules), static_cast<size_t>(kLast)));
  }
  const Manners& manners = dialect.manners();
  // The rules at `max_buffered` go by seconds, and a wait there is polled every 2 ms.
  dialect.keep_alive_seconds = pressed ? 2 : random.Pick({1, 2, 20});
  // STOMP's interval is kept in tenths of a second.
  if (!manners.broker && dialect.keep_alive_seconds == 1) dialect.keep_alive_seconds = 2;
  unit = manners.negotiates ? milliseconds(1500) * dialect.keep_alive_seconds
         : pressed          ? milliseconds(random.Pick({480, 3000, 3000}))
                            : milliseconds(random.Pick({480, 3000, 30'000}));
  horizon = 14 * unit;
  erratic = !random.OneIn(3);
  ChooseSettings(random);
  ChooseAdmission(random);
  ChooseHeartbeats(random);
  ChooseTimeouts(random);
  visits = ChooseVisits(*this, random);
  for (size_t count = random.Between(0, 3); count != 0; --count) AddIncident(random);
  // A freeze seldom meets a session that can find it, unless it follows the last arrival.
  if (probes && relayed && random.OneIn(3)) {
    incidents.push_back({visits.back().at + unit, Incident::Kind::kUpstreamFrozen, 5 * unit});
  }
  std::ranges::stable_sort(incidents, {}, &Incident::at);
}

void Script::ChooseSettings(Random& random) {
  const Manners& manners = dialect.manners();
  dialect.relayed = relayed = manners.needs_upstream || !random.OneIn(pressed ? 2 : 4);
  publishes = !relayed && manners.framed && !random.OneIn(pressed ? 4 : 2);
  tls = !crowded && random.OneIn(24);
  upstream_tls = !crowded && relayed && random.OneIn(32);
  proxied = random.OneIn(6);

  yaml = "workers: " + std::to_string(random.Between(1, 2)) + "\n";
  if (pressed) yaml += "max_buffered: " + std::to_string(random.Pick({24, 64, 160})) + "KiB\n";
  yaml += "listeners:\n- listen: 127.0.0.1:7000\n";
  Add(manners.keys);
  if (relayed) {
    Add(random.OneIn(4) ? "upstream: [127.0.0.1:9001, 127.0.0.1:9000]"
                        : "upstream: 127.0.0.1:9000");
    if (!dialect.greets() && !manners.server_first)
      Add(random.Pick({"dial: accept", "dial: first_byte"}));
  } else {
    Add(publishes ? "messages: event" : "messages: echo");
  }
  if (tls) Add("tls: {certificate: " + CertificatePath() + ", key: " + CertificatePath() + "}");
  if (upstream_tls) Add("upstream_tls: {ca: " + CertificatePath() + "}");
  if (proxied) Add("proxy_protocol: {accept_from: [127.0.0.1/32]}");
  if (!manners.goodbye.empty() && random.OneIn(2)) Add("goodbye: " + manners.goodbye);
}

void Script::ChooseAdmission(Random& random) {
  const Manners& manners = dialect.manners();
  const bool has_name = !manners.identity.empty();
  named = has_name && random.OneIn(2);
  hooked = random.OneIn(named || dialect.greets() ? 3 : 12);
  // With a preset, a hook turns the name on.
  if (hooked && manners.keys.starts_with("preset")) hooked = named = has_name;
  dialect.logs_in = (named || hooked) && !dialect.greets();
  if (hooked) Add("auth: {url: 'http://127.0.0.1:1/', " + Setting("timeout", 2 * unit) + "}");
  if (!named) return;

  const bool by_hook = hooked && dialect.greets() && !manners.broker && random.OneIn(2);
  std::string identity = by_hook ? "from: auth, " : manners.identity;
  if (!manners.broker && !hooked) identity += "trust_client: true, ";
  if (random.OneIn(4)) identity += Setting("offline_grace", unit / 2);
  identity += random.Pick({"duplicates: allow", "duplicates: replace", "duplicates: replace",
                           "duplicates: refuse", "duplicates: refuse"});
  Add("identity: {" + identity + "}");
}

void Script::ChooseHeartbeats(Random& random) {
  using enum Manners::Forwarding;
  const Manners& manners = dialect.manners();
  const bool may_forward = relayed && manners.forwarding == kOptional;
  forwards = manners.forwarding == kAlways || (may_forward && random.OneIn(2));
  pings = manners.gateway_pings && (manners.websocket || !random.OneIn(3));
  const bool may_feed = manners.gateway_pings || manners.passes_pings || manners.broker;
  feeds_upstream = may_feed && relayed && !forwards && random.OneIn(3);
  passes_pings = (feeds_upstream && manners.passes_pings) || (relayed && manners.may_miss_beats);
  probes = manners.websocket && manners.gateway_pings && !forwards && !feeds_upstream;
  backends_answer_pings = !probes || !random.OneIn(4);

  std::string heartbeat = manners.heartbeat;
  if (may_forward) heartbeat += forwards ? "forward: true, " : "forward: false, ";
  // With forwarded heartbeats, only the default of a third of the timeout is to be had.
  if (pings && !forwards) heartbeat += Setting("interval", unit / 3);
  if (feeds_upstream || (may_forward && !forwards)) {
    heartbeat +=
        Setting("upstream_interval", feeds_upstream ? std::chrono::ceil<seconds>(unit) : kOff);
  }
  if (!heartbeat.empty()) Add("heartbeat: {" + heartbeat + "}");
}

void Script::ChooseTimeouts(Random& random) {
  const Manners& manners = dialect.manners();
  const bool framed = manners.framed;
  const auto sometimes = [&](Duration value) { return random.OneIn(3) ? value : kOff; };
  std::string timeouts = Setting("heartbeat", framed ? unit : sometimes(unit));
  timeouts += Setting("idle", framed ? sometimes(3 * unit) : 3 * unit);
  timeouts += Setting("client_idle", manners.may_miss_beats ? kOff : sometimes(4 * unit));
  timeouts += Setting("lifetime", sometimes(6 * unit));
  timeouts += Setting("write", random.Pick({unit / 2, 2 * unit}));
  timeouts += Setting("linger", unit / 2) + Setting("handshake", unit);
  if (relayed) timeouts += Setting("half_close", 2 * unit) + Setting("connect", unit);
  if (feeds_upstream || (relayed && dialect.greets())) timeouts += Setting("upstream", 2 * unit);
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
    if ((probes || incident.kind == kUpstreamFrozen) && random.OneIn(2)) {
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
