#include "server/app/signals.h"

#include <cerrno>
#include <csignal>
#include <system_error>

namespace idlegate {
namespace {

sigset_t SteeringSignals() {
  sigset_t set;
  sigemptyset(&set);
  for (const int signal : {SIGHUP, SIGINT, SIGTERM, SIGUSR2, SIGCHLD}) sigaddset(&set, signal);
  return set;
}

}  // namespace

void HoldSignals() {
  const sigset_t set = SteeringSignals();
  pthread_sigmask(SIG_BLOCK, &set, nullptr);
  std::signal(SIGPIPE, SIG_IGN);
  // A parent that ignores SIGCHLD passes that on, and a child's end would then go unreported.
  std::signal(SIGCHLD, SIG_DFL);
}

bool StopIsPending() {
  sigset_t pending;
  sigpending(&pending);
  return sigismember(&pending, SIGTERM) == 1 || sigismember(&pending, SIGINT) == 1;
}

Signals::Signals(EventLoop& loop, std::function<void(const signalfd_siginfo&)> on_signal)
    : loop_(loop) {
  const sigset_t set = SteeringSignals();
  fd_ = UniqueFd(signalfd(-1, &set, SFD_NONBLOCK | SFD_CLOEXEC));
  if (!fd_) throw std::system_error(errno, std::generic_category(), "signalfd");
  loop_.Watch(fd_.get(), EPOLLIN, [this, on_signal = std::move(on_signal)](uint32_t) {
    signalfd_siginfo info{};
    if (read(fd_.get(), &info, sizeof info) > 0) on_signal(info);
  });
}

Signals::~Signals() { loop_.Unwatch(fd_.get()); }

}  // namespace idlegate
