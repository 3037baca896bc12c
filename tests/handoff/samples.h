// One of each message, with every field set to something that is not its default.
#pragma once

#include <vector>

#include "server/handoff/messages.h"

namespace idlegate::handoff {

// In the order of their numbers. Each descriptor in them is `fd`.
std::vector<Message> SampleMessages(int fd);
std::shared_ptr<const ListenerConfig> SampleListener();

}  // namespace idlegate::handoff
