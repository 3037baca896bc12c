// Checks what all sessions hold together, and that senders at `max_buffered` are not left frozen.
#pragma once

#include <cstdint>
#include <vector>

#include "server/worker/shared_state.h"
#include "tests/sim/record.h"

namespace idlegate::sim {

void CheckMemory(const std::vector<const Record*>& records, const SharedState& shared,
                 TimePoint now);

}  // namespace idlegate::sim
