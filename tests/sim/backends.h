// The upstreams' host: it answers each connect or fails it, and on MQTT it is a broker.
#pragma once

#include "tests/sim/agenda.h"
#include "tests/sim/record.h"

namespace idlegate::sim::backends {

// The gateway has begun to connect `socket` for this visit.
void Dialled(FakeNetwork& network, Agenda& agenda, Record& record, FakeSocket& socket);
// The visit's backend has read the greeting. A broker then drops the other sessions of that id.
void Greeted(const Record& record);

}  // namespace idlegate::sim::backends
