// Starts the installed binary, to take over from this process.
#pragma once

#include <string>

namespace idlegate {

// Logs why it cannot. The child has this process's stdout, stderr and environment.
void StartSuccessor(const std::string& config_path);

// Collects the children that have ended: failed successors, and as PID 1 a container's orphans.
void ReapChildren();

}  // namespace idlegate
