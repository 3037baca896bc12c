// Tells systemd how the gateway stands, in the protocol of sd_notify(3).
#pragma once

#include <sys/types.h>

#include "config/timeouts.h"

// Each does nothing unless $NOTIFY_SOCKET is set, and none blocks.
namespace idlegate::service_manager {

void Ready();
// Follow it with Ready(), whatever the outcome.
void Reloading();
// Asks for that long, even if the unit's TimeoutStopSec= is shorter.
void Stopping(Duration longest);
// Names the new main process, if its id is known, and says no more after that.
void HandOver(pid_t successor);

}  // namespace idlegate::service_manager
