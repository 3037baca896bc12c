// What the auth hook has said of a client.
#pragma once

#include <optional>
#include <string>

#include "config/timeouts.h"
#include "server/protocol/protocol.h"

namespace idlegate {

struct AuthAnswer {
  bool admitted = false;
  std::optional<std::string> identity;  // Without the namespace.
  TimeoutOverrides timeouts;
  Headers headers;      // For the upstream.
  Rejection rejection;  // Unless it is admitted.
};

}  // namespace idlegate
