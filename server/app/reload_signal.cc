#include "server/app/reload_signal.h"

#include <fmt/core.h>
#include <sys/stat.h>
#include <unistd.h>

#include <cerrno>
#include <csignal>
#include <stdexcept>
#include <system_error>

namespace idlegate {
namespace {

constexpr int kWantsAnswer = 0x1d1e;
// It is ignored by default, so it harms no process that has since got the sender's id.
constexpr int kAnswerSignal = SIGURG;
constexpr timespec kLongestReload{.tv_sec = 45};

// The gateway may signal only a process whose real user is its own.
void LetRootBeAnsweredBy(pid_t gateway) {
  struct stat process{};
  if (geteuid() == 0 && stat(fmt::format("/proc/{}", gateway).c_str(), &process) == 0 &&
      setreuid(process.st_uid, 0) < 0) {
    throw std::system_error(errno, std::generic_category(), "cannot act as the gateway's user");
  }
}

}  // namespace

void ReloadBySignal(pid_t gateway) {
  sigset_t answers;
  sigemptyset(&answers);
  sigaddset(&answers, kAnswerSignal);
  pthread_sigmask(SIG_BLOCK, &answers, nullptr);
  LetRootBeAnsweredBy(gateway);
  if (sigqueue(gateway, SIGHUP, {.sival_int = kWantsAnswer}) < 0) {
    throw std::system_error(errno, std::generic_category(),
                            fmt::format("cannot signal process {}", gateway));
  }
  siginfo_t answer{};
  while (answer.si_pid != gateway) {
    if (sigtimedwait(&answers, &answer, &kLongestReload) < 0 && errno != EINTR) {
      throw std::runtime_error(fmt::format("no answer from process {}", gateway));
    }
  }
  if (answer.si_value.sival_int != 0) {
    throw std::runtime_error(
        "the reload failed and the old settings stay; the gateway's log says why");
  }
}

Reloader::Done AnswerTo(const signalfd_siginfo& hangup) {
  if (hangup.ssi_code != SI_QUEUE || hangup.ssi_int != kWantsAnswer) return nullptr;
  return [sender = static_cast<pid_t>(hangup.ssi_pid)](const Reloader::Faults& faults) {
    sigqueue(sender, kAnswerSignal, {.sival_int = static_cast<int>(faults.size())});
  };
}

}  // namespace idlegate
