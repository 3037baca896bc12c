// Acts on a client's FIN or reset as soon as it has arrived, however much is unread before it.
#pragma once

#include "server/session/step.h"

namespace idlegate::hang_up {

// Returns whether it closed the session.
bool Notice(Step& step);

}  // namespace idlegate::hang_up
