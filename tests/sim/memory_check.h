// Checks what all sessions hold together, and that senders at `max_buffered` are not left frozen.
#pragma once

#include <cstdint>
#include <vector>

#include "server/worker/commons.h"
#include "tests/sim/record.h"

namespace idlegate::sim {

void CheckMemory(const std::vector<const Record*>& records, const Commons& commons, TimePoint now);

}  // namespace idlegate::sim
