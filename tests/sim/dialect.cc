#include "tests/sim/dialect.h"

#include "tests/sim/speech/streams.h"
#include "tests/sim/speech/trackers.h"
#include "tests/sim/speech/websockets.h"

namespace idlegate::sim {
namespace {

template <typename Kind>
const Speech* TheOne() {
  static const Kind speech;
  return &speech;
}

}  // namespace

const Speech& Dialect::speech() const {
  using namespace speeches;
  // In the order of ProtocolKind.
  static const std::array<const Speech*, static_cast<size_t>(ProtocolKind::kLast) + 1> all{
      TheOne<Raw>(),
      TheOne<Line>(),
      TheOne<Length>(),
      TheOne<WebSocket>(),
      TheOne<Mqtt>(),
      TheOne<LineRules>(),
      TheOne<Varint>(),
      TheOne<Nats>(),
      TheOne<Stomp>(),
      TheOne<WebSocketRules>(),
      TheOne<InWebSocket<Stomp>>(),
      TheOne<InWebSocket<Mqtt>>(),
      TheOne<Jt808>(),
      TheOne<Gt06>(),
      TheOne<Teltonika>(),
      TheOne<H02>(),
      TheOne<Tk103>(),
      TheOne<Queclink>(),
      TheOne<Dtu>()};
  return *all[static_cast<size_t>(protocol)];
}

}  // namespace idlegate::sim
