// While the event log is short of room, senders of messages take turns, over all workers.
#pragma once

#include "server/worker/context.h"

namespace idlegate::sender_queue {

void Join(Context& context, Connection& connection);
// Gives turns while there is room. Returns whether only its budget stopped it.
bool Serve(Context& context);

}  // namespace idlegate::sender_queue
