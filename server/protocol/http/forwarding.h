// The headers by which a proxy tells a backend a client's address, scheme, host and port.
#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "config/config.h"
#include "server/net/address.h"
#include "server/protocol/http/http_head.h"

namespace idlegate {

// CGI-style backends turn punctuation in a name into underscores, so X_Real_IP equals X-Real-IP.
// This gives one spelling for all such names.
std::string PlainHeaderName(std::string_view name);
// Whether some backend would read a header of this name as one of them.
bool IsForwardingHeader(std::string_view name);

// How one request must change, so that a client cannot forge any of these headers.
struct Forwarding {
  Forwarding(const ListenerConfig& config, const HttpHead& request, const Address& peer);

  std::optional<Address> address;     // From a trusted X-Forwarded-For.
  std::vector<HttpHead::Field> kept;  // All of the request's fields that may pass.
  std::vector<std::pair<std::string_view, std::string>> added;
};

}  // namespace idlegate
