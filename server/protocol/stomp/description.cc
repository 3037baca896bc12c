// Which keys `protocol: stomp` takes, with its defaults and checks.
#include "config/listener.h"

namespace idlegate::stomp {
namespace {

constexpr std::array kIdentitySources{IdentitySource::kFirstFrame, IdentitySource::kQuery,
                                      IdentitySource::kHeader, IdentitySource::kPath};

void SetDefaults(ListenerConfig& listener) { listener.heartbeat.forward = true; }

void CheckForward(const config::Section& section, const ListenerConfig& listener) {
  if (listener.heartbeat.forward) return;
  section.Report(
      "forward",
      "cannot be false on stomp, since the broker closes a client whose beats it misses");
}

void CheckGoodbye(const std::string& text, const ListenerConfig&) {
  if (!text.ends_with('\0')) {
    throw config::BadValue{R"(is a whole frame on stomp, as in "ERROR\nmessage:{reason}\n\n\0")"};
  }
}

}  // namespace

extern const ProtocolDescription kDescription{
    .name = "stomp",
    .needs_upstream = "a broker",
    .negotiates_heartbeat_timeout = true,
    .client_speaks_first = true,
    .identity_sources = kIdentitySources,
    .has_own_heartbeats = true,
    .takes_goodbye = true,
    .cannot_reconnect = "the broker holds the subscriptions and the messages in flight",
    .opens_with_http = true,
    .opens_without_http = true,
    .set_defaults = SetDefaults,
    .check_goodbye = CheckGoodbye,
    .check_heartbeat = CheckForward,
};

}  // namespace idlegate::stomp
