// A session as the admin API shows it.
#pragma once

#include "server/events/json_writer.h"
#include "server/worker/session_directory.h"

namespace idlegate {
class EventHub;
}

namespace idlegate::admin {

// `events` spells the session's id.
void WriteSession(JsonWriter& json, const SessionInfo& session, const EventHub& events);

}  // namespace idlegate::admin
