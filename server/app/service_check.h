// Finds what would keep the gateway from ever reaching its hooks or Redis.
#pragma once

#include <string>

#include "config/config.h"

namespace idlegate {

// Reads the files that their `tls` keys name. Throws std::runtime_error, with a line for each
// fault.
void CheckServices(const Config& config, const std::string& config_path);

}  // namespace idlegate
