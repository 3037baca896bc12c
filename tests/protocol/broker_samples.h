// The openings of the protocols that WebSocket may carry.
#pragma once

#include "tests/protocol/listener_keys.h"
#include "tests/protocol/websocket_samples.h"

namespace idlegate::testing {

inline const std::string kStompConnect =
    std::string("CONNECT\r\nlogin:ada\r\nheart-beat:5000,100\r\n\r\n") + '\0';
inline const std::string kStompConnected = std::string("CONNECTED\nheart-beat:0, 7000\n\n") + '\0';
inline const std::string kMqttConnect = Hex("100e 00044d515454 05 02 000a 00 000161");
inline const std::string kMqttConnack = Hex("2003 0000 00");

// Both streams after an upgrade, cut into messages of `size` bytes.
inline Streams InWebSocket(const Streams& bare, size_t size) {
  Streams carried{UpgradeRequest(), UpgradeResponse()};
  for (size_t at = 0; at < std::max(bare.client.size(), bare.upstream.size()); at += size) {
    if (at < bare.client.size()) carried.client += Masked(0x82, bare.client.substr(at, size));
    if (at < bare.upstream.size())
      carried.upstream += Unmasked(0x82, bare.upstream.substr(at, size));
  }
  return carried;
}

}  // namespace idlegate::testing
