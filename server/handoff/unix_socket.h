// The socket at the `handoff` path, and who may use it. Failures throw Error.
#pragma once

#include <sys/types.h>

#include <string>

#include "server/net/unique_fd.h"

namespace idlegate::handoff {

// Open to its owner alone. Replaces a socket that a dead gateway left, and nothing else.
UniqueFd ListenAt(const std::string& path);
// Makes this process the one that callers of an inherited `listener` see as their peer.
void Adopt(int listener);
// Empty if nobody listens there.
UniqueFd ConnectTo(const std::string& path);

struct Peer {
  pid_t pid = 0;  // 0 if it is in a PID namespace that this process cannot see.
  uid_t user = 0;

  [[nodiscard]] bool is_same_user_or_root() const;
};

Peer PeerOf(int fd);

}  // namespace idlegate::handoff
