// Which keys `protocol: gt06` takes.
#include "server/protocol/tracker/description.h"

namespace idlegate::gt06 {

extern const ProtocolDescription kDescription = tracker::Description("gt06");

}  // namespace idlegate::gt06
