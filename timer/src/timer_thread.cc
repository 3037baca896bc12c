#include <idlegate/timer_thread.h>
#include <poll.h>
#include <pthread.h>

#include <array>
#include <csignal>
#include <utility>

namespace idlegate {
namespace {

// A thread that starts meanwhile inherits the mask, and so never takes the program's signals.
class SignalsBlocked {
 public:
  SignalsBlocked() {
    sigset_t all;
    ::sigfillset(&all);
    ::pthread_sigmask(SIG_BLOCK, &all, &before_);
  }
  ~SignalsBlocked() { ::pthread_sigmask(SIG_SETMASK, &before_, nullptr); }

 private:
  sigset_t before_{};
};

}  // namespace

TimerThread::TimerThread(Executor executor) : executor_(std::move(executor)) {
  const SignalsBlocked blocked;
  thread_ = std::thread([this] { Run(); });
}

// NOLINTNEXTLINE(bugprone-exception-escape): only a lack of memory could throw.
TimerThread::~TimerThread() {
  mailbox_.Post([this] { stopping_ = true; });
  thread_.join();
}

RemoteHandle TimerThread::AddTimeout(Deadline when, Callback callback) {
  return AddTimeout(when, std::move(callback), executor_ ? Executor(std::ref(executor_)) : nullptr);
}

RemoteHandle TimerThread::AddTimeout(Deadline when, Callback callback, Executor executor) {
  if (!executor) return mailbox_.AddTimeout(when, std::move(callback));
  return mailbox_.AddTimeout(when, std::move(callback), std::move(executor));
}

void TimerThread::Run() {
  std::array<pollfd, 2> watched{{{mailbox_.fd(), POLLIN, 0}, {trigger_.fd(), POLLIN, 0}}};
  while (!stopping_) {
    trigger_.Sync();
    if (::poll(watched.data(), watched.size(), -1) <= 0) continue;
    if (watched[0].revents != 0) mailbox_.Drain();
    if (watched[1].revents != 0) trigger_.HandleTimeout();
  }
}

}  // namespace idlegate
