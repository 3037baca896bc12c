// Name lookups and listening sockets.
#pragma once

#include <vector>

#include "config/config.h"
#include "server/net/address.h"
#include "server/net/unique_fd.h"

namespace idlegate {

// All of the host's addresses, in the system's order. It blocks. Throws std::runtime_error with the
// cause.
std::vector<Address> Resolve(const HostPort& where);

// The address to listen on: for a name, its first IPv4 address if it has one. It blocks and throws
// as Resolve() does.
Address ListenAddress(const HostPort& where);

// A non-blocking listening socket at `address`, which `where` resolved to. `[::]` takes IPv4 too.
// Throws std::runtime_error with `where` and the cause.
UniqueFd Listen(const HostPort& where, const Address& address);
inline UniqueFd Listen(const HostPort& where) { return Listen(where, ListenAddress(where)); }

Address BoundAddress(int fd);

}  // namespace idlegate
