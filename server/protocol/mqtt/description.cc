// Which keys `protocol: mqtt` takes, with its defaults and checks.
#include "config/listener.h"
#include "server/protocol/mqtt/opening.h"

namespace idlegate::mqtt {
namespace {

constexpr std::array kIdentitySources{IdentitySource::kClientId};

}  // namespace

// A client's subscriptions and queued messages are kept by one broker.
void SetDefaults(ListenerConfig& listener) { listener.balance = Balance::kFirst; }

void CheckUpstreamKeepAlive(const config::Section& section, const ListenerConfig& listener) {
  using namespace std::chrono_literals;
  const Duration interval = listener.heartbeat.upstream_interval;
  if (interval != kOff && (interval % 1s != 0s || interval > 65535s)) {
    section.Report("upstream_interval", "an MQTT keep-alive is whole seconds, from 1s to 65535s");
  }
}

extern const ProtocolDescription kDescription{
    .name = "mqtt",
    .needs_upstream = "a broker",
    .negotiates_heartbeat_timeout = true,
    .client_speaks_first = true,
    .identity_sources = kIdentitySources,
    .takes_must_match = true,
    .takes_upstream_interval = true,
    .cannot_reconnect = "the broker holds the subscriptions and the messages in flight",
    .set_defaults = SetDefaults,
    .check_heartbeat = CheckUpstreamKeepAlive,
};

}  // namespace idlegate::mqtt
