// The protocols that a listener can name.
#include "config/listener.h"

namespace idlegate {

extern const ProtocolDescription kRawProtocol, kLineProtocol, kLengthProtocol, kWebSocketProtocol,
    kMqttProtocol;

ProtocolList Protocols() {
  static constexpr std::array kAll{&kRawProtocol, &kLineProtocol, &kLengthProtocol,
                                   &kWebSocketProtocol, &kMqttProtocol};
  return kAll;
}

}  // namespace idlegate
