// Which keys `protocol: nats` takes, with its defaults and checks.
#include "config/listener.h"

namespace idlegate::nats {
namespace {

constexpr std::array kIdentitySources{IdentitySource::kFirstFrame};

void SetDefaults(ListenerConfig& listener) {
  listener.dial = Dial::kAccept;
  listener.heartbeat.forward = true;
  listener.whole_frames = true;
}

void CheckDial(const config::Section& section, const ListenerConfig& listener) {
  if (listener.dial != Dial::kAccept) {
    section.Report("dial", "must be accept with protocol: nats, whose server speaks first");
  }
}

void CheckForward(const config::Section& section, const ListenerConfig& listener) {
  if (listener.heartbeat.forward) return;
  section.Report("forward",
                 "cannot be false on nats, since a client takes a PONG to mean that the server has "
                 "dealt with all that it sent");
}

}  // namespace

extern const ProtocolDescription kDescription{
    .name = "nats",
    .needs_upstream = "a server",
    .needs_heartbeat_timeout = true,
    .upstream_speaks_first = true,
    .identity_sources = kIdentitySources,
    .has_own_heartbeats = true,
    .takes_goodbye = true,
    .cannot_reconnect = "the server holds the subscriptions",
    .set_defaults = SetDefaults,
    .check_listener = CheckDial,
    .check_heartbeat = CheckForward,
};

}  // namespace idlegate::nats
