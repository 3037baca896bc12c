#include "server/protocol/protocols.h"

#include <algorithm>
#include <array>
#include <stdexcept>

#include "server/protocol/framing.h"

namespace idlegate {

#define IDLEGATE_PROTOCOL(name)                                             \
  namespace name {                                                          \
  extern const ProtocolDescription kDescription;                            \
  std::unique_ptr<const Protocol> Make(const SharedListenerConfig& config); \
  }
#include "server/protocol/protocols.inc"
#undef IDLEGATE_PROTOCOL

ProtocolList Protocols() {
  static constexpr std::array kAll{
#define IDLEGATE_PROTOCOL(name) &name::kDescription,
#include "server/protocol/protocols.inc"
#undef IDLEGATE_PROTOCOL
  };
  return kAll;
}

const ProtocolDescription* FindProtocol(std::string_view name) {
  const ProtocolList all = Protocols();
  const auto found = std::ranges::find(all, name, &ProtocolDescription::name);
  return found == all.end() ? nullptr : *found;
}

std::unique_ptr<const Protocol> Protocol::For(const SharedListenerConfig& config) {
#define IDLEGATE_PROTOCOL(name) \
  if (config->protocol == &name::kDescription) return name::Make(config);
#include "server/protocol/protocols.inc"
#undef IDLEGATE_PROTOCOL
  throw std::logic_error("a listener's protocol is not in protocols.inc");
}

}  // namespace idlegate
