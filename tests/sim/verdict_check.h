// Checks that the gateway had grounds for ending a session, or for turning a client away.
#pragma once

#include "tests/sim/record.h"

namespace idlegate::sim {

void CheckVerdict(const Record& record, CloseReason verdict, TimePoint at);
// For a client that never became a session, once the run is over.
void CheckTurnedAway(const Record& record);

}  // namespace idlegate::sim
