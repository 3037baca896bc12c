// The default timer. Other queues, the triggers and the threading schemes have their own headers.
#pragma once

#include <idlegate/timer/basic_timer.h>
#include <idlegate/timer/multimap_queue.h>

namespace idlegate {

using Timer = BasicTimer<MultimapQueue>;

}  // namespace idlegate
