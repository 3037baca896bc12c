// The fuzz targets. Each throws std::logic_error when a property of its parser does not hold.
#pragma once

#include <stdexcept>
#include <string_view>

namespace idlegate::fuzz {

inline void Require(bool holds, const char* property) {
  if (!holds) throw std::logic_error(property);
}

void EventJson(std::string_view input);
void EventState(std::string_view input);
void Raw(std::string_view input);
void Line(std::string_view input);
void Length(std::string_view input);
void WebSocket(std::string_view input);
void Upgrade(std::string_view input);
void Mqtt(std::string_view input);
void Nats(std::string_view input);
void Stomp(std::string_view input);
void MqttInWebSocket(std::string_view input);
void Rules(std::string_view input);
void PlainHttp(std::string_view input);
void Proxy(std::string_view input);
void Jt808(std::string_view input);
void Gt06(std::string_view input);
void Teltonika(std::string_view input);
void H02(std::string_view input);
void Dtu(std::string_view input);
void Tk103(std::string_view input);
void Queclink(std::string_view input);
void TlsRecordStream(std::string_view input);
void Handoff(std::string_view input);
void Routes(std::string_view input);

}  // namespace idlegate::fuzz
