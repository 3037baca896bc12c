// Which keys `protocol: mqtt-ws` takes, with its defaults and checks.
#include "config/listener.h"
#include "server/protocol/mqtt/opening.h"

namespace idlegate::mqtt_ws {
namespace {

constexpr std::array kIdentitySources{IdentitySource::kClientId, IdentitySource::kQuery,
                                      IdentitySource::kHeader, IdentitySource::kPath};

}  // namespace

extern const ProtocolDescription kDescription{
    .name = "mqtt-ws",
    .needs_upstream = "a broker",
    .negotiates_heartbeat_timeout = true,
    .client_speaks_first = true,
    .identity_sources = kIdentitySources,
    .takes_must_match = true,
    .takes_upstream_interval = true,
    .takes_goodbye = true,
    .cannot_reconnect = "the broker holds the subscriptions and the messages in flight",
    .opens_with_http = true,
    .set_defaults = mqtt::SetDefaults,
    .check_heartbeat = mqtt::CheckUpstreamKeepAlive,
};

}  // namespace idlegate::mqtt_ws
