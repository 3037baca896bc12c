#include "server/app/upgrade.h"

#include <spawn.h>
#include <spdlog/spdlog.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#include <array>
#include <cstring>

namespace idlegate {

void StartSuccessor(const std::string& config_path) {
  // The path as it was run, not /proc/self/exe: an upgrade replaces the file, or a link to it.
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* program = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  const std::array<const char*, 6> arguments{program,      "run",  "-c", config_path.c_str(),
                                             "--takeover", nullptr};
  pid_t child = 0;
  const int error = posix_spawn(&child, program, nullptr, nullptr,
                                const_cast<char* const*>(arguments.data()), environ);
  if (error != 0) return spdlog::error("cannot start {}: {}", program, std::strerror(error));
  spdlog::info("started {} as process {}", program, child);
}

void ReapChildren() {
  int status = 0;
  for (pid_t child = 0; (child = waitpid(-1, &status, WNOHANG)) > 0;) {
    if (status == 0 || getpid() == 1) continue;
    spdlog::error("process {} ended with {} {}", child, WIFEXITED(status) ? "status" : "signal",
                  WIFEXITED(status) ? WEXITSTATUS(status) : WTERMSIG(status));
  }
}

}  // namespace idlegate
