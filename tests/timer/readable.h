// Waits for a descriptor, as the loop of a timer's user would.
#pragma once

#include <poll.h>

namespace idlegate {

inline constexpr int kEventually = 30'000;

inline bool Readable(int fd, int milliseconds) {
  pollfd watched{fd, POLLIN, 0};
  return ::poll(&watched, 1, milliseconds) == 1;
}

}  // namespace idlegate
