// One worker's part in a broadcast.
#pragma once

#include <memory>

#include "server/control/broadcast_frames.h"
#include "server/control/session_directory.h"
#include "server/worker/worker.h"

namespace idlegate {

// Runs on the worker, a slice each turn. `only` is as for SessionDirectory::Send().
void StartBroadcast(Worker& worker, std::shared_ptr<BroadcastFrames> frames, SessionIds only,
                    ReachHandler done);

}  // namespace idlegate
