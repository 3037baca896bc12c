// The gateway's own pings, and since when each side has had one to answer.
#pragma once

#include "server/session/output_watch.h"
#include "server/session/step.h"

namespace idlegate::pings {

// Sends a ping now, or at the end of the frame that is passing.
void Send(Step& step, Side to);
// The stream towards `to` has reached a boundary.
void SendOwed(Step& step, Side to);
// The client was first pinged in this step, and the write ended at `step.now`.
void Asked(Step& step);
// Moves the time of asking along while the ping waits behind output that the client is taking.
void FollowWait(Step& step, const output_watch::Sample& sample);

// The gateway has answered a ping in the upstream's place, which would hide a frozen backend.
void ProbeUpstream(Step& step);
// Holds an overdue probe against the upstream only from when the whole backend fell silent.
void ExcuseUpstream(Step& step);
void UpstreamHeard(Step& step);

void ClientHeard(Step& step);
void Answered(Step& step, Side from);

}  // namespace idlegate::pings
