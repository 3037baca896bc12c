// The upstreams' host: it answers each connect or fails it, and on MQTT it is a broker.
#pragma once

#include "tests/sim/agenda.h"
#include "tests/sim/record.h"

namespace idlegate::sim::backends {

// The gateway has begun to connect `socket` for this visit.
void Dialled(FakeNetwork& network, Agenda& agenda, Record& record, FakeSocket& socket);
// The visit's backend has read the greeting. A broker then drops the other sessions of that id.
void Greeted(const Record& record);
// Whether the client has just given the gateway its first chance to notice the present freeze.
// Some handlers never answer a ping, so only the silence of one that has answered shows it.
bool ShowsFreeze(const Record& record, TimePoint now);

}  // namespace idlegate::sim::backends
