// Readers of addresses, networks and URLs. Each throws BadValue with the cause.
#pragma once

#include <string>

#include "config/config.h"
#include "config/section.h"

namespace idlegate::config {

// Port 0 is allowed.
HostPort AsListenAddress(const Value& value);
HostPort AsUpstreamAddress(const Value& value);

// A bare address is a network of one.
Cidr AsCidr(const Value& value);
std::string FormatCidr(const Cidr& cidr);
bool Contains(const Cidr& outer, const Cidr& inner);

std::string AsHttpUrl(const Value& value);
std::string AsRedisUrl(const Value& value);
// As a client sends it in an Origin header, or "*".
std::string AsOrigin(const Value& value);
// What a certificate is checked against.
std::string AsServerName(const Value& value);

}  // namespace idlegate::config
