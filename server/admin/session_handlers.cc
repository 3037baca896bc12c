// The routes under /sessions.
#include <utility>

#include "server/admin/handlers.h"
#include "server/admin/parameters.h"
#include "server/admin/session_json.h"
#include "server/admin/session_lister.h"
#include "server/control/worker_pool.h"
#include "server/hub/event_hub.h"

namespace idlegate::admin {
namespace {

using SessionAction = SessionCommand::Kind;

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
        std::string body;
        JsonWriter json(body);
        WriteSession(json, result.session, events);
        return respond(JsonResponse(std::move(body)));
    }
  };
  call.parts.workers.Execute(std::move(command), std::move(answer));
}

}  // namespace

void ListSessions(const Call& call) {
  call.lister.Start(QueryOf(call.request, call.parts.events), call.respond);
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
