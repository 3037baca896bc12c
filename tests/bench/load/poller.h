// The load generator's epoll loop, kept apart from the gateway's so that it measures all alike.
#pragma once

#include <chrono>
#include <cstdint>

#include "server/net/unique_fd.h"

namespace idlegate::bench {

using Clock = std::chrono::steady_clock;
using Seconds = std::chrono::duration<double>;

// Returns `result`, or throws the current errno if it is negative.
int Check(int result, const char* what);

class Watcher {
 public:
  virtual ~Watcher() = default;
  virtual void OnReady(uint32_t events) = 0;
};

class Poller {
 public:
  Poller();

  // Edge-triggered. `watcher` must outlive the turn in which `fd` is closed.
  void Watch(int fd, Watcher& watcher);
  // Serves what is ready, after waiting at most `patience` for something to be.
  void Turn(Clock::duration patience);

 private:
  UniqueFd epoll_;
};

}  // namespace idlegate::bench
