// What MQTT is alike in over TCP and over WebSocket: its CONNECT and CONNACK, and what they agree.
#pragma once

#include <initializer_list>
#include <string>
#include <string_view>

#include "server/protocol/mqtt/packet.h"
#include "server/protocol/protocol.h"

namespace idlegate::mqtt {

struct Terms {
  [[nodiscard]] Duration HeartbeatTimeout(Duration configured) const;
  [[nodiscard]] Duration UpstreamInterval(Duration configured) const;

  PerSide<uint16_t> keep_alive;  // The seconds in force between that side and the gateway.
  MqttVersion version;
  bool replaced_keep_alive;  // The broker was given the gateway's keep-alive, not the client's.
};

Protocol::Traits TraitsFor(const ListenerConfig& config);
// As Protocol::ReadGreeting() and ReadAnswer().
Opening ReadConnect(const ListenerConfig& config, Terms& terms, std::string_view input);
Opening ReadConnack(const ListenerConfig& config, Terms& terms, std::string_view input);

void AppendPacket(MqttType type, std::initializer_list<uint8_t> body, std::string& out);
// A CONNACK.
std::string Refusal(MqttVersion version, CloseReason reason, const Rejection& rejection);
// Empty before version 5, in which a server sends none.
std::string Disconnect(MqttVersion version, CloseReason reason);

// For a ProtocolDescription.
void SetDefaults(ListenerConfig& listener);
void CheckUpstreamKeepAlive(const config::Section& section, const ListenerConfig& listener);

}  // namespace idlegate::mqtt
