// Which keys `protocol: h02` takes.
#include "server/protocol/tracker/description.h"

namespace idlegate::h02 {

extern const ProtocolDescription kDescription = tracker::Description("h02");

}  // namespace idlegate::h02
