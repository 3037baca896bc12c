// The two ends of a handoff socket.
#pragma once

#include <doctest/doctest.h>
#include <sys/socket.h>

#include <array>
#include <utility>

#include "server/net/unique_fd.h"

namespace idlegate::handoff {

inline std::pair<UniqueFd, UniqueFd> SocketPair() {
  std::array<int, 2> ends{};
  REQUIRE(socketpair(AF_UNIX, SOCK_STREAM | SOCK_NONBLOCK, 0, ends.data()) == 0);
  return {UniqueFd(ends[0]), UniqueFd(ends[1])};
}

}  // namespace idlegate::handoff
