// A session as the admin API shows it.
#pragma once

#include "server/control/session_directory.h"
#include "server/events/json_writer.h"

namespace idlegate {
class EventHub;
}

namespace idlegate::admin {

// `events` spells the session's id.
void WriteSession(JsonWriter& json, const SessionInfo& session, const EventHub& events);

}  // namespace idlegate::admin
