// The socket options that listeners and upstream connections share.
#pragma once

#include <linux/tcp.h>
#include <netinet/in.h>
#include <sys/socket.h>

namespace idlegate {

inline void SetOption(int fd, int level, int name, int value) {
  setsockopt(fd, level, name, &value, sizeof value);
}

// Accepted sockets inherit these from their listener.
inline void SetRelayOptions(int fd) {
  SetOption(fd, IPPROTO_TCP, TCP_NODELAY, 1);
  // Otherwise the kernel takes an urgent byte out of the stream.
  SetOption(fd, SOL_SOCKET, SO_OOBINLINE, 1);
}

}  // namespace idlegate
