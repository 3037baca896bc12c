#include "server/app/upgrade.h"

#include <spawn.h>
#include <spdlog/spdlog.h>
#include <sys/auxv.h>
#include <sys/wait.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <cerrno>
#include <cstring>
#include <fstream>
#include <string_view>

namespace idlegate {
namespace {

// Through a process in between that exits at once, so that init adopts the new one: systemd does
// not wait for a main process that was another's child when it was named. Returns an errno value.
int SpawnOrphan(const char* const* arguments) {
  const pid_t middle = fork();
  if (middle == 0) {
    _exit(posix_spawn(nullptr, arguments[0], nullptr, nullptr, const_cast<char* const*>(arguments),
                      environ));
  }
  int status = 0;
  if (middle < 0 || waitpid(middle, &status, 0) < 0) return errno;
  return WIFEXITED(status) ? WEXITSTATUS(status) : EINTR;
}

}  // namespace

bool ExitEndsContainer() {
  constexpr auto kInitsOfOneCommand = std::to_array<std::string_view>(
      {"catatonit", "docker-init", "dumb-init", "podman-init", "tini", "tini-static"});
  if (getppid() != 1) return getpid() == 1;
  std::string init;
  std::ifstream("/proc/1/comm") >> init;
  // Its later children are orphans that it has adopted.
  pid_t command = 0;
  std::ifstream("/proc/1/task/1/children") >> command;
  return command == getpid() && std::ranges::count(kInitsOfOneCommand, init) != 0;
}

void StartSuccessor(const std::string& config_path) {
  // The path as it was run, not /proc/self/exe: an upgrade replaces the file, or a link to it.
  // NOLINTNEXTLINE(performance-no-int-to-ptr)
  const auto* program = reinterpret_cast<const char*>(getauxval(AT_EXECFN));
  const auto arguments = std::to_array<const char*>(
      {program, "run", "-c", config_path.c_str(), "--takeover", nullptr});
  if (const int error = SpawnOrphan(arguments.data()); error != 0) {
    return spdlog::error("cannot start {}: {}", program, std::strerror(error));
  }
  spdlog::info("started {} to take over", program);
}

void ReapOrphans() {
  while (waitpid(-1, nullptr, WNOHANG) > 0) {
  }
}

}  // namespace idlegate
