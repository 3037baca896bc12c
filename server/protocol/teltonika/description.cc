// Which keys `protocol: teltonika` takes.
#include "server/protocol/tracker/description.h"

namespace idlegate::teltonika {

extern const ProtocolDescription kDescription = tracker::Description("teltonika");

}  // namespace idlegate::teltonika
