// Finds the gateway that a command is meant for.
#pragma once

#include <string>

#include "server/admin/client/commands.h"

namespace idlegate::client {

struct Target {
  std::string url;    // With no slash at its end.
  std::string token;  // Empty: none.
};

// Follows kFindingTheGateway. Throws std::runtime_error with the cause.
Target FindTarget(const Common& common);

}  // namespace idlegate::client
