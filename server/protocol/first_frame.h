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
  size_t header_size = 0;
  bool whole = false;
  size_t wire_size = 0;  // With its delimiter. It is 0 if `bytes` is only part of the frame.
  bool is_heartbeat = false;
};

// Whether a session must read the first frame before it starts, for a name or for the auth hook.
bool NeedsFirstFrame(const ListenerConfig& config);

// Returns the text where `config` says that the name is, without checking that it is a valid name.
// Returns nothing if `frame` does not have that part, or not yet.
std::optional<std::string> ExtractIdentity(const IdentityConfig& config, const FirstFrame& frame);

// Accepts the client on `frame`, or passes over a heartbeat. The frame stays in the stream, unless
// it is a login that would become an event.
Opening JudgeFirstFrame(const ListenerConfig& config, const FirstFrame& frame);

}  // namespace idlegate
