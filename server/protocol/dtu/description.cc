// Which keys `protocol: dtu` takes, with its checks.
#include "server/protocol/tracker/description.h"

namespace idlegate::dtu {
namespace {

void CheckListener(const config::Section& section, const ListenerConfig&) {
  if (section.IsOff("heartbeat")) {
    section.Report("heartbeat", "cannot be off on dtu; for modems with none, use protocol: raw");
  }
}

void CheckHeartbeat(const config::Section& section, const ListenerConfig& listener) {
  const HeartbeatConfig& heartbeat = listener.heartbeat;
  if (!section.Has("ping")) {
    section.Report("ping", "missing; give the heartbeat packet that the modems are set to send");
  } else if (heartbeat.ping &&
             (heartbeat.ping->bytes.empty() || config::HasAnyByte(*heartbeat.ping, 0, SIZE_MAX))) {
    section.Report("ping", "must be fixed bytes, since nothing else tells it from the payload");
  }
  const std::string no_use = config::NoUseUnless(false, *listener.protocol);
  for (const auto* key : {"pong", "interval"}) section.Refuse(key, no_use);
  if (heartbeat.match != Match::kExact) section.Report("match", no_use);
  if (!heartbeat.rules.empty()) section.Report("rules", no_use);
  if (!heartbeat.between_frames.empty()) section.Report("between_frames", no_use);
  if (heartbeat.forward) {
    section.Report("forward", "cannot be true: a backend would take the ping for serial data");
  }
}

}  // namespace

extern const ProtocolDescription kDescription{
    .name = "dtu",
    .needs_heartbeat_timeout = true,
    .identity_sources = tracker::kIdentitySources,
    .takes_heartbeats = true,
    .takes_whole_frames = true,
    .takes_goodbye = true,
    .check_listener = CheckListener,
    .check_heartbeat = CheckHeartbeat,
};

}  // namespace idlegate::dtu
