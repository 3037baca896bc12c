// Addresses, networks and URLs. Their kinds of value are declared in kinds.h.
#pragma once

#include <string>

#include "config/kinds.h"

namespace idlegate::config {

std::string FormatCidr(const Cidr& cidr);
bool Contains(const Cidr& outer, const Cidr& inner);

}  // namespace idlegate::config
