#include "server/app/service_manager.h"

#include <spdlog/spdlog.h>
#include <sys/socket.h>
#include <sys/un.h>

#include <algorithm>
#include <cerrno>
#include <chrono>
#include <cstddef>
#include <cstdlib>
#include <cstring>
#include <string>

#include "server/net/unique_fd.h"

namespace idlegate::service_manager {
namespace {

// For the exit itself, on a loaded machine.
constexpr std::chrono::seconds kStopMargin{10};

bool handed_over = false;
bool stopping = false;

void Notify(std::string_view state) {
  const char* path = std::getenv("NOTIFY_SOCKET");
  if (handed_over || path == nullptr || *path == '\0') return;
  sockaddr_un address{.sun_family = AF_UNIX};
  const size_t size = std::string_view(path).copy(address.sun_path, sizeof address.sun_path);
  if (*path == '@') address.sun_path[0] = '\0';

  const UniqueFd fd(socket(AF_UNIX, SOCK_DGRAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!fd || sendto(fd.get(), state.data(), state.size(), 0, reinterpret_cast<sockaddr*>(&address),
                    static_cast<socklen_t>(offsetof(sockaddr_un, sun_path) + size)) < 0) {
    spdlog::warn("cannot notify the service manager at {}: {}", path, std::strerror(errno));
  }
}

}  // namespace

void Ready() {
  // A reload may end after a stop has begun.
  if (!stopping) Notify("READY=1");
}

void Reloading() {
  const auto now = std::chrono::steady_clock::now().time_since_epoch();
  Notify(fmt::format("RELOADING=1\nMONOTONIC_USEC={}", now / std::chrono::microseconds(1)));
}

void Stopping(Duration longest) {
  stopping = true;
  const auto wanted = std::chrono::ceil<std::chrono::microseconds>(
                          std::min<Duration>(longest, std::chrono::years(1))) +
                      kStopMargin;
  Notify(fmt::format("STOPPING=1\nEXTEND_TIMEOUT_USEC={}", wanted.count()));
}

void HandOver(pid_t successor) {
  if (successor != 0) Notify(fmt::format("MAINPID={}\nREADY=1", successor));
  handed_over = true;
}

}  // namespace idlegate::service_manager
