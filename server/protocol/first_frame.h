// The greeting of the protocols that have none of their own: the first frame names the client.
#pragma once

#include <cstddef>
#include <string_view>

#include "config/config.h"
#include "server/protocol/protocol.h"

namespace idlegate {

// As much of a client's first frame as has come.
struct FirstFrame {
  // No more than this is waited for, or looked at.
  static constexpr size_t kMaxSize = IdentityConfig::kMaxFrame;

  std::string_view bytes;  // With its length header, and without its delimiter.
  size_t header = 0;
  bool whole = false;
  size_t wire_size = 0;  // With its delimiter, if `bytes` has all of it.
  bool is_heartbeat = false;
};

// The traits that raw, line and length have in common.
Protocol::Traits FirstFrameTraits(const ListenerConfig& config);

// What stands in the name's place, which may be no name. Nothing if `frame` has no such place yet.
std::optional<std::string> CutIdentity(const IdentityConfig& config, const FirstFrame& frame);

// Accepts the client on `frame`, or passes over a heartbeat. The frame stays in the stream, unless
// it is a login that would become an event.
Opening GreetWith(const ListenerConfig& config, const FirstFrame& frame);

}  // namespace idlegate
