// The protocols that protocols.inc lists, as the configuration knows them.
#pragma once

#include <string_view>

#include "config/protocol_description.h"

namespace idlegate {

ProtocolList Protocols();

// Null if no protocol has that name.
const ProtocolDescription* FindProtocol(std::string_view name);

}  // namespace idlegate
