// Turns the signals that steer the gateway into events of the control loop.
#pragma once

#include <sys/signalfd.h>

#include <functional>

#include "server/net/event_loop.h"
#include "server/net/unique_fd.h"

namespace idlegate {

// Call it before any thread starts. The signals then wait for a Signals, which also makes them
// reach a PID 1: the kernel drops a signal for it only if that is neither handled nor blocked.
void HoldSignals();

// Whether a SIGTERM or SIGINT is waiting for a Signals.
bool StopIsPending();

// Reports SIGHUP, SIGINT, SIGTERM, SIGUSR2 and SIGCHLD.
class Signals {
 public:
  Signals(EventLoop& loop, std::function<void(const signalfd_siginfo&)> on_signal);
  ~Signals();

 private:
  EventLoop& loop_;
  UniqueFd fd_;
};

}  // namespace idlegate
