// A listener's settings, from its keys as a user writes them.
#pragma once

#include <string>

#include "config/load.h"
#include "server/protocol/protocols.h"

namespace idlegate::testing {

inline ListenerConfig FromKeys(const std::string& keys) {
  const std::string file = "listeners: [{listen: 127.0.0.1:1, " + keys + "}]";
  return *ParseConfig(file, "test.yaml", Protocols()).listeners.front();
}

}  // namespace idlegate::testing
