// Carries out a broadcast through a process that takes one message for one receiver at a time.
#pragma once

#include <functional>
#include <string>
#include <vector>

#include "server/control/broadcast.h"

namespace idlegate {

struct SingleSends {
  // Calls `done` once, at once or later.
  using Send = std::function<void(size_t receiver, const std::string& body,
                                  std::function<void(Reach)> done)>;

  BroadcastPtr broadcast;
  size_t receivers = 0;
  std::function<Broadcast::Choice(size_t receiver)> choose;
  Send send;
};

// A few receivers are served at a time, and each gets a message once the one before is answered.
// The first answer with `unreached` ends it, and that is then said of every message left unsent.
void SendSingly(SingleSends sends, ReachHandler done);

}  // namespace idlegate
