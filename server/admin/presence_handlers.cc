// The routes under /presence.
#include <utility>

#include "server/admin/handlers.h"
#include "server/admin/parameters.h"
#include "server/hub/event_hub.h"

namespace idlegate::admin {
namespace {

void WriteRecordFields(JsonWriter& json, const PresenceRecord& record) {
  json.Field("identity", record.identity).Field("since", record.since).Key("sessions").Array();
  for (const auto& session : record.sessions) {
    json.Object().Field("id", session.id).Field("node", session.node).End();
  }
  json.End();
}

// Where in the events the answer stands.
void WritePositionFields(JsonWriter& json, const PresencePage& page, const EventHub& events) {
  json.Field("boot", events.boot()).Field("seq", page.seq);
  if (!page.stream_id.empty()) json.Field("stream_id", page.stream_id);
}

HttpResponse NotOnline(const std::string& identity) {
  return ErrorResponse(HttpStatus::kNotFound, identity + " is not online");
}

void CommandIdentity(const Call& call, IdentityCommand::Kind kind) {
  auto answer = [respond = call.respond, identity = call.subject](const IdentityResult& result) {
    switch (result.status) {
      case IdentityResult::Status::kNotFound:
        return respond(NotOnline(identity));
      case IdentityResult::Status::kRefused:
        return respond(ErrorResponse(HttpStatus::kConflict, result.cause));
      case IdentityResult::Status::kBusy:
        return respond(ErrorResponse(HttpStatus::kTooManyRequests, result.cause));
      case IdentityResult::Status::kUnavailable:
        return respond(ErrorResponse(HttpStatus::kUnavailable, result.cause));
      case IdentityResult::Status::kDone:
        return respond(FieldResponse("sessions", result.sessions));
    }
  };
  call.parts.events.presence().Execute({kind, call.subject, call.request.body}, std::move(answer));
}

}  // namespace

void ListPresence(const Call& call) {
  EventHub& events = call.parts.events;
  auto answer = [&events, respond = call.respond](const PresencePage& page) {
    if (!page.error.empty()) return respond(ErrorResponse(HttpStatus::kUnavailable, page.error));
    std::string body;
    JsonWriter json(body);
    json.Object().Key("identities").Array();
    for (const PresenceRecord& record : page.identities) {
      WriteRecordFields(json.Object(), record);
      json.End();
    }
    std::optional<std::string_view> next;
    if (page.more) next = page.identities.back().identity;
    WritePositionFields(json.End().Field("next", next), page, events);
    json.End();
    respond(JsonResponse(std::move(body)));
  };
  events.presence().List(call.request.Parameter("after").value_or(""), PageSize(call.request),
                         std::move(answer));
}

void ShowIdentity(const Call& call) {
  EventHub& events = call.parts.events;
  auto answer = [&events, respond = call.respond, name = call.subject](const PresencePage& page) {
    if (!page.error.empty()) return respond(ErrorResponse(HttpStatus::kUnavailable, page.error));
    if (page.identities.empty()) return respond(NotOnline(name));
    std::string body;
    JsonWriter json(body);
    WriteRecordFields(json.Object(), page.identities.front());
    WritePositionFields(json, page, events);
    json.End();
    respond(JsonResponse(std::move(body)));
  };
  events.presence().Find(call.subject, std::move(answer));
}

void KickIdentity(const Call& call) { CommandIdentity(call, IdentityCommand::Kind::kKick); }

void SendToIdentity(const Call& call) { CommandIdentity(call, IdentityCommand::Kind::kSend); }

}  // namespace idlegate::admin
