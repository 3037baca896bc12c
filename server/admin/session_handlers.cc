// The routes under /sessions.
#include <utility>

#include "config/duration.h"
#include "server/admin/handlers.h"
#include "server/admin/json_document.h"
#include "server/admin/parameters.h"
#include "server/events/event_hub.h"
#include "server/worker/session_directory.h"

namespace idlegate::admin {
namespace {

using SessionAction = SessionCommand::Kind;

int64_t Milliseconds(Duration duration) {
  return std::chrono::duration_cast<std::chrono::milliseconds>(duration).count();
}

// To the microsecond, since a round trip is often shorter than a millisecond.
std::optional<double> FineMilliseconds(std::optional<Duration> duration) {
  if (!duration) return std::nullopt;
  const auto micros = std::chrono::duration_cast<std::chrono::microseconds>(*duration);
  return static_cast<double>(micros.count()) / 1000;
}

JsonDocument& WriteSession(JsonDocument& json, const SessionInfo& session, const EventHub& events) {
  const Identity& identity = session.identity;
  json.Object()
      .Field("id", events.FormatSessionId(session.id))
      .Field("listener", session.listener->name)
      .Field("address", session.address.ToString())
      .Field("identity", identity.empty() ? std::nullopt : std::optional(identity.text()))
      .Field("upstream",
             session.upstream ? std::optional(session.upstream->ToString()) : std::nullopt)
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
  return json.End().End();
}

SessionQuery QueryOf(const HttpRequest& request, const EventHub& events) {
  SessionQuery query{.listener = request.FilledParameter("listener"),
                     .identity = request.FilledParameter("identity"),
                     .limit = PageSize(request)};
  if (const auto address = request.FilledParameter("address")) {
    query.address = ParseEndpoint(*address);
    if (!query.address) {
      throw HttpError(HttpStatus::kBadRequest,
                      "address must be an IP address, with or without a port");
    }
  }
  if (const auto cursor = request.FilledParameter("after")) {
    const auto after = events.ParseSessionId(*cursor);
    if (!after) {
      throw HttpError(
          HttpStatus::kBadRequest,
          "after must be the `next` of a page that was listed since the gateway started");
    }
    query.after = *after;
  }
  return query;
}

HttpResponse NoSuchSession(const std::string& id) {
  return ErrorResponse(HttpStatus::kNotFound, "there is no session " + id);
}

void CommandSession(const Call& call, SessionCommand command) {
  const EventHub& events = call.parts.events;
  const auto id = events.ParseSessionId(call.subject);
  if (!id) return call.respond(NoSuchSession(call.subject));
  command.session = *id;
  auto answer = [&events, respond = call.respond,
                 name = call.subject](const CommandResult& result) {
    switch (result.status) {
      case CommandResult::Status::kNotFound:
        return respond(NoSuchSession(name));
      case CommandResult::Status::kRefused:
        return respond(ErrorResponse(HttpStatus::kConflict, result.cause));
      case CommandResult::Status::kBusy:
        return respond(ErrorResponse(HttpStatus::kTooManyRequests, result.cause));
      case CommandResult::Status::kDone:
        JsonDocument json;
        return respond({.body = WriteSession(json, result.session, events).Take()});
    }
  };
  call.parts.sessions.Execute(std::move(command), std::move(answer));
}

}  // namespace

void ListSessions(const Call& call) {
  const EventHub& events = call.parts.events;
  auto answer = [&events, respond = call.respond](const SessionPage& page) {
    JsonDocument json;
    json.Object().Key("sessions").Array();
    for (const SessionInfo& session : page.sessions) WriteSession(json, session, events);
    std::optional<std::string> next;
    if (page.more) next = events.FormatSessionId(page.sessions.back().id);
    respond({.body = json.End().Field("next", next).End().Take()});
  };
  call.parts.sessions.List(QueryOf(call.request, events), std::move(answer));
}

void ShowSession(const Call& call) { CommandSession(call, {.kind = SessionAction::kShow}); }

void OverrideSession(const Call& call) {
  CommandSession(
      call, {.kind = SessionAction::kOverride, .timeouts = ParseOverrideBody(call.request.body)});
}

void KickSession(const Call& call) {
  const auto after = call.request.Parameter("after");
  CommandSession(call, {.kind = SessionAction::kClose,
                        .after = after ? ParseDelay("after", *after) : Duration::zero()});
}

void TouchSession(const Call& call) { CommandSession(call, {.kind = SessionAction::kTouch}); }

void SendToSession(const Call& call) {
  CommandSession(call, {.kind = SessionAction::kSend, .body = call.request.body});
}

}  // namespace idlegate::admin
