// The new process's side of a takeover. It blocks, as that process has nothing else to do yet.
#pragma once

#include <functional>

#include "config/config.h"
#include "server/handoff/parts.h"
#include "server/net/unique_fd.h"

namespace idlegate::handoff {

struct TakeoverHooks {
  // Comes before the old process pauses, with its admin socket if the address is the same.
  std::function<void(UniqueFd inherited)> open_admin;
  // A process that has been told to stop must not take the sessions down with it.
  std::function<bool()> cancelled;
};

// Takes over from the gateway at `config.handoff`, and returns the socket that listens there: empty
// if no gateway does, and nothing has then been done. Afterwards the caller starts the events,
// thaws the pool and drains the old processes. Any failure throws std::runtime_error, and leaves
// the old process serving.
UniqueFd TakeOver(const Parts& parts, const Config& config, const TakeoverHooks& hooks);

}  // namespace idlegate::handoff
