// Name lookups and listening sockets. These block, so no worker calls them.
#pragma once

#include <vector>

#include "config/config.h"
#include "server/net/address.h"
#include "server/net/unique_fd.h"

namespace idlegate {

// All of the host's addresses, in the system's order. Throws std::runtime_error with the cause.
std::vector<Address> Resolve(const HostPort& where);

// A non-blocking listening socket. `[::]` takes IPv4 too, and a name means its first IPv4 address
// if it has one. Throws std::runtime_error with the address and the cause.
UniqueFd Listen(const HostPort& where);

Address BoundAddress(int fd);

}  // namespace idlegate
