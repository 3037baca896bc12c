// Starts the installed binary, to take over from this process.
#pragma once

#include <string>

namespace idlegate {

// Whether this is a container's PID 1, or the command of an init that exits with it.
bool ExitEndsContainer();

// Logs why it cannot. The new process has this process's stdout, stderr and environment.
void StartSuccessor(const std::string& config_path);

// PID 1 inherits every orphan of its container, and must collect those that have ended.
void ReapOrphans();

}  // namespace idlegate
