// What the loader knows of a protocol. Each protocol has one of these in its own folder.
#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

#include "config/heartbeat.h"

namespace idlegate {

struct ListenerConfig;
enum class IdentitySource : uint8_t;

struct ProtocolDescription {
  // The value of `protocol`. A map of this name in the table holds keys for this protocol alone.
  std::string_view name;

  // If set, the gateway cannot be the server, and this is what the upstream must be.
  std::string_view needs_upstream;
  bool needs_heartbeat_timeout = false;
  // Each client states its own heartbeat timeout, which may be none.
  bool negotiates_heartbeat_timeout = false;
  // The upstream cannot be dialled before the client's opening.
  bool client_speaks_first = false;
  // The client waits for the upstream's opening, so that is dialled even before `auth` is asked.
  bool upstream_speaks_first = false;
  // Those besides a certificate and the auth hook, which every protocol has.
  std::span<const IdentitySource> identity_sources;
  // Its greeting has the names that `identity.must_match` compares with a certificate's.
  bool takes_must_match = false;

  // Whether `ping`, `pong`, `match`, `forward` and `interval` apply, under `heartbeat`.
  bool takes_heartbeats = false;
  // Its framer knows its heartbeats, so of those only `forward` applies.
  bool has_own_heartbeats = false;
  bool takes_upstream_interval = false;
  bool takes_negotiated = false;
  bool takes_stray_bytes = false;
  bool takes_whole_frames = false;
  bool takes_goodbye = false;
  // It has a ping and a pong of its own, which need no setting and cannot be turned off.
  bool has_control_pings = false;
  // Heartbeats that could also be data, so that a relay must say whether it wants them.
  std::string_view default_ping;
  std::string_view default_pong;
  // With `heartbeat.forward`, the upstream's frames are not parsed.
  bool forwards_unparsed = false;
  // If set, why a session cannot go on with another upstream.
  std::string_view cannot_reconnect;
  // Any bytes pass, so it can carry HTTP requests that the gateway has not read.
  bool carries_anything = false;
  // Its upstream is an HTTP server.
  bool opens_with_http = false;
  // Besides, a client may leave HTTP out.
  bool opens_without_http = false;
  bool relays_http = false;  // It takes `websocket.http`.

  // Called before the other keys are read.
  void (*set_defaults)(ListenerConfig&) = [](ListenerConfig&) {};

  // These throw BadValue for what the protocol cannot carry. The first returns the frame's size.
  size_t (*measure_heartbeat)(const BytePattern&, Match, const ListenerConfig&) =
      [](const BytePattern& frame, Match, const ListenerConfig&) { return frame.bytes.size(); };
  void (*check_goodbye)(const std::string&, const ListenerConfig&) = [](auto&, auto&) {};

  // These report the faults of the listener's map, of `heartbeat`, and of a name in a first frame
  // under `identity`.
  using Check = void (*)(const config::Section&, const ListenerConfig&);
  Check check_listener = [](auto&, auto&) {};
  Check check_heartbeat = [](auto&, auto&) {};
  Check check_name = [](auto&, auto&) {};
};

using ProtocolList = std::span<const ProtocolDescription* const>;

}  // namespace idlegate
