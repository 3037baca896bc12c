// A SIGHUP whose sender is told the outcome, and which so needs no admin API and no token.
#pragma once

#include <sys/signalfd.h>
#include <sys/types.h>

#include "server/app/reloader.h"

namespace idlegate {

// `idlegate reload --pid`. Throws std::runtime_error unless the gateway reloads.
void ReloadBySignal(pid_t gateway);

// What tells the sender of this SIGHUP the outcome. It is empty for a plain one.
Reloader::Done AnswerTo(const signalfd_siginfo& hangup);

}  // namespace idlegate
