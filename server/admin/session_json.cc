#include "server/admin/session_json.h"

#include "config/duration.h"
#include "server/hub/event_hub.h"

namespace idlegate::admin {
namespace {

int64_t Milliseconds(Duration duration) {
  return std::chrono::duration_cast<std::chrono::milliseconds>(duration).count();
}

// To the microsecond, since a round trip is often shorter than a millisecond.
std::optional<double> FineMilliseconds(std::optional<Duration> duration) {
  if (!duration) return std::nullopt;
  const auto micros = std::chrono::duration_cast<std::chrono::microseconds>(*duration);
  return static_cast<double>(micros.count()) / 1000;
}

}  // namespace

void WriteSession(JsonWriter& json, const SessionInfo& session, const EventHub& events) {
  const Identity& identity = session.identity;
  json.Object()
      .Field("id", events.FormatSessionId(session.id))
      .Field("listener", session.listener->name);
  if (!session.listener->route.empty()) json.Field("route", session.listener->route);
  json.Field("address", session.address.ToString())
      .Field("identity", identity.empty() ? std::nullopt : std::optional(identity.text()))
      .Field("upstream",
             session.upstream ? std::optional(session.upstream->ToString()) : std::nullopt)
      .Field("held", session.held)
      .Field("age_ms", Milliseconds(session.age))
      .Field("since_heard_ms", Milliseconds(session.since_heard))
      .Field("since_data_ms", Milliseconds(session.since_data))
      .Field("bytes_in", session.bytes_in)
      .Field("bytes_out", session.bytes_out)
      .Field("round_trip_ms", FineMilliseconds(session.round_trip));

  if (session.time_left == kOff) {
    json.Field("deadline", std::nullopt);
  } else {
    json.Key("deadline").Object().Field("in_ms", Milliseconds(session.time_left));
    json.Field("reason", Name(session.deadline_reason)).End();
  }

  json.Key("overrides").Object();
  for (size_t i = 0; i < session.overrides.size(); ++i) {
    if (const auto& timeout = session.overrides[i]) {
      json.Field(kOverridableTimeouts[i].name, FormatDuration(*timeout));
    }
  }
  json.End().End();
}

}  // namespace idlegate::admin
