#include "server/handoff/unix_socket.h"

#include <fmt/format.h>
#include <sys/socket.h>
#include <sys/stat.h>
#include <sys/un.h>

#include <cerrno>
#include <cstring>

#include "server/handoff/error.h"

namespace idlegate::handoff {
namespace {

constexpr int kWaitingCallers = 16;

[[noreturn]] void ThrowErrno(std::string_view action, std::string_view path) {
  throw Error(fmt::format("cannot {} {}: {}", action, path, std::strerror(errno)));
}

// Calls bind() or connect().
int AtPath(int (*call)(int, const sockaddr*, socklen_t), int fd, const std::string& path) {
  sockaddr_un address{.sun_family = AF_UNIX};
  if (path.size() >= sizeof address.sun_path) {
    errno = ENAMETOOLONG;
    return -1;
  }
  path.copy(address.sun_path, path.size());
  return call(fd, reinterpret_cast<const sockaddr*>(&address), sizeof address);
}

UniqueFd NewSocket(const std::string& path) {
  UniqueFd fd(socket(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK | SOCK_CLOEXEC, 0));
  if (!fd) ThrowErrno("make a socket for", path);
  return fd;
}

}  // namespace

UniqueFd ListenAt(const std::string& path) {
  if (struct stat file{}; lstat(path.c_str(), &file) == 0) {
    if (!S_ISSOCK(file.st_mode)) throw Error(fmt::format("{} exists and is not a socket", path));
    if (ConnectTo(path)) {
      throw Error(fmt::format("a gateway is running at {}; --takeover replaces it", path));
    }
    unlink(path.c_str());
  }
  UniqueFd fd = NewSocket(path);
  // Linux gives the file the socket's own mode, so it is never open to others.
  if (fchmod(fd.get(), S_IRUSR | S_IWUSR) < 0 || AtPath(bind, fd.get(), path) < 0) {
    ThrowErrno("listen at", path);
  }
  Adopt(fd.get());
  return fd;
}

void Adopt(int listener) {
  if (listen(listener, kWaitingCallers) < 0) ThrowErrno("listen at", "the handoff socket");
}

UniqueFd ConnectTo(const std::string& path) {
  UniqueFd fd = NewSocket(path);
  if (AtPath(connect, fd.get(), path) == 0) return fd;
  if (errno != ENOENT && errno != ECONNREFUSED) ThrowErrno("connect to", path);
  return {};
}

bool Peer::is_same_user_or_root() const { return user == geteuid() || user == 0; }

Peer PeerOf(int fd) {
  ucred credentials{};
  socklen_t size = sizeof credentials;
  if (getsockopt(fd, SOL_SOCKET, SO_PEERCRED, &credentials, &size) < 0) {
    ThrowErrno("tell who is at", "the handoff socket");
  }
  return {credentials.pid, credentials.uid};
}

}  // namespace idlegate::handoff
