// The commands that work on a configuration file. Each returns the exit code.
#pragma once

#include <string>

namespace idlegate {

int Run(const std::string& config_path, bool takeover);
// Prints the one of this name, or with none a line for each.
int ListPresets(const std::string& name);
int Check(const std::string& config_path);

}  // namespace idlegate
