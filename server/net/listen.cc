#include "server/net/listen.h"

#include <netdb.h>

#include <algorithm>
#include <climits>
#include <memory>
#include <system_error>

#include "config/load.h"
#include "server/net/socket_options.h"

namespace idlegate {

std::vector<Address> Resolve(const HostPort& where) {
  const addrinfo hints{.ai_flags = AI_NUMERICSERV, .ai_socktype = SOCK_STREAM};
  addrinfo* first = nullptr;
  const std::string port = std::to_string(where.port);
  if (const int error = getaddrinfo(where.host.c_str(), port.c_str(), &hints, &first); error != 0) {
    throw std::runtime_error("cannot resolve " + where.host + ": " + gai_strerror(error));
  }
  const std::unique_ptr<addrinfo, void (*)(addrinfo*)> list(first, freeaddrinfo);
  std::vector<Address> addresses;
  for (const addrinfo* entry = first; entry != nullptr; entry = entry->ai_next) {
    addresses.push_back(Address::FromSockaddr(entry->ai_addr));
  }
  return addresses;
}

Address ListenAddress(const HostPort& where) {
  const std::vector<Address> addresses = Resolve(where);
  const auto v4 = std::ranges::find_if(addresses, &Address::is_v4);
  return v4 != addresses.end() ? *v4 : addresses.front();
}

UniqueFd Listen(const HostPort& where, const Address& address) {
  sockaddr_storage storage;
  const socklen_t size = address.ToSockaddr(storage);

  UniqueFd fd(socket(storage.ss_family, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (fd) {
    SetOption(fd.get(), SOL_SOCKET, SO_REUSEADDR, 1);
    if (storage.ss_family == AF_INET6) SetOption(fd.get(), IPPROTO_IPV6, IPV6_V6ONLY, 0);
    SetRelayOptions(fd.get());
  }
  // The kernel cuts the backlog down to net.core.somaxconn.
  if (!fd || bind(fd.get(), reinterpret_cast<sockaddr*>(&storage), size) < 0 ||
      listen(fd.get(), INT_MAX) < 0) {
    const int error = errno;
    throw std::system_error(error, std::generic_category(),
                            "cannot listen on " + FormatHostPort(where));
  }
  return fd;
}

Address BoundAddress(int fd) {
  sockaddr_storage storage{};
  auto* address = reinterpret_cast<sockaddr*>(&storage);
  socklen_t size = sizeof storage;
  getsockname(fd, address, &size);
  return Address::FromSockaddr(address);
}

}  // namespace idlegate
