// The keys that every tracker protocol takes.
#pragma once

#include <array>

#include "config/listener.h"

namespace idlegate::tracker {

inline constexpr std::array kIdentitySources{IdentitySource::kFirstFrame};

constexpr ProtocolDescription Description(std::string_view name) {
  return {.name = name,
          .needs_heartbeat_timeout = true,
          .identity_sources = kIdentitySources,
          .has_own_heartbeats = true,
          .takes_upstream_interval = true,
          .takes_whole_frames = true,
          .takes_goodbye = true};
}

}  // namespace idlegate::tracker
