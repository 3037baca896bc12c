// Converts version 1 of the events' state, in which the history and each sink had a queue of its
// own.
#pragma once

#include <string_view>

#include "server/hub/event_state.h"

namespace idlegate {

// Both start after their version, and `ahead` may be empty. Throws std::runtime_error.
EventState ConvertStateV1(const EventFormat& format, std::string_view ahead,
                          std::string_view bytes);

}  // namespace idlegate
