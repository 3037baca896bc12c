// The PROXY protocol's header, versions 1 and 2.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "config/config.h"
#include "server/net/address.h"

namespace idlegate {

struct TlsPeer;

struct ProxyHeader {
  enum class Status : uint8_t { kNeedMore, kDone, kMalformed };

  Status status = Status::kNeedMore;
  size_t size = 0;
  // Unset for LOCAL, UNKNOWN and families other than TCP: the socket's own addresses stand.
  std::optional<Address> source;
  std::optional<Address> destination;
};

// `input` starts at the first byte of the connection.
ProxyHeader ReadProxyHeader(std::string_view input);

// The standard TLVs of version 2 that describe a client's TLS.
std::string TlsExtensions(const TlsPeer& client);

// Version 1 has no room for `extensions`.
std::string WriteProxyHeader(ProxyVersion version, const Address& source,
                             const Address& destination, std::string_view extensions = {});

}  // namespace idlegate
