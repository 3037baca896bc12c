// The PROXY protocol's header, versions 1 and 2.
#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>

#include "config/config.h"
#include "server/net/address.h"

namespace idlegate {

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

std::string WriteProxyHeader(ProxyVersion version, const Address& source,
                             const Address& destination);

}  // namespace idlegate
