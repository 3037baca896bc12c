// Which keys `protocol: jt808` takes.
#include "server/protocol/tracker/description.h"

namespace idlegate::jt808 {

extern const ProtocolDescription kDescription = tracker::Description("jt808");

}  // namespace idlegate::jt808
