// One of each message, with every field set to something that is not its default.
#pragma once

#include <vector>

#include "server/handoff/messages.h"
#include "server/hub/event_state.h"

namespace idlegate::handoff {

// In the order of the variant. Each descriptor in them is `fd`.
std::vector<Message> SampleMessages(int fd);
std::shared_ptr<const ListenerConfig> SampleListener();
EventState SampleEventState();

}  // namespace idlegate::handoff
