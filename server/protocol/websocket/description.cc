// Which keys `protocol: websocket` takes, with its defaults and checks.
#include <algorithm>

#include "config/listener.h"
#include "server/protocol/utf8.h"

namespace idlegate::websocket {
namespace {

constexpr std::array kIdentitySources{IdentitySource::kResponseHeader, IdentitySource::kQuery,
                                      IdentitySource::kHeader, IdentitySource::kPath};

void SetDefaults(ListenerConfig& listener) {
  listener.timeouts.heartbeat = std::chrono::seconds(60);
}

size_t MeasureHeartbeat(const BytePattern& frame, Match, const ListenerConfig& listener) {
  // Rules also apply to binary messages.
  if (!listener.heartbeat.has_rules() && !IsUtf8(frame.bytes)) {
    throw config::BadValue{"is a text message on websocket, so it must be UTF-8"};
  }
  return frame.bytes.size();
}

void CheckListener(const config::Section& section, const ListenerConfig& listener) {
  const std::string& path = listener.websocket.health_path;
  if (!path.empty() && (!path.starts_with('/') || path.find_first_of(" ?#") != std::string::npos)) {
    section.Within("websocket", [](const auto& websocket) {
      websocket.Report("health_path", "is not a path such as /healthz");
    });
  }
  const auto check_alpn = [&](std::string_view key, const auto& settings) {
    if (!settings || std::ranges::count(settings->alpn, "h2") == 0) return;
    section.Within(key, [](const auto& tls) {
      tls.Report("alpn", "h2 has no use with protocol: websocket, which is served over http/1.1");
    });
  };
  check_alpn("tls", listener.tls);
  check_alpn("upstream_tls", listener.upstream_tls);
}

void CheckHeartbeat(const config::Section& section, const ListenerConfig& listener) {
  if (listener.heartbeat.between_frames.empty()) return;
  section.Report("between_frames", "has no use with protocol: websocket; write a rule instead");
}

}  // namespace

extern const ProtocolDescription kDescription{
    .name = "websocket",
    .client_speaks_first = true,
    .identity_sources = kIdentitySources,
    .takes_heartbeats = true,
    .takes_upstream_interval = true,
    .takes_negotiated = true,
    .takes_goodbye = true,
    .has_control_pings = true,
    .opens_with_http = true,
    .relays_http = true,
    .set_defaults = SetDefaults,
    .measure_heartbeat = MeasureHeartbeat,
    .check_listener = CheckListener,
    .check_heartbeat = CheckHeartbeat,
};

}  // namespace idlegate::websocket
