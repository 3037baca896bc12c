// POST /send.
#include <utility>

#include "server/admin/handlers.h"
#include "server/admin/send_request.h"
#include "server/hub/event_hub.h"

namespace idlegate::admin {
namespace {

std::optional<std::string_view> NullIfEmpty(std::string_view text) {
  return text.empty() ? std::nullopt : std::optional(text);
}

void WriteReach(JsonWriter& json, const Reach& reach) {
  json.Object()
      .Field("sessions", reach.sessions)
      .Field("behind", reach.behind)
      .Field("refused", reach.refused)
      .Field("cause", NullIfEmpty(reach.cause));
  json.Key("unreached").Array();
  for (const auto& [node, cause] : reach.unreached) {
    json.Object().Field("node", NullIfEmpty(node)).Field("cause", cause).End();
  }
  json.End().End();
}

}  // namespace

void SendToMany(const Call& call) {
  SendRequest request = ParseSendBody(call.request.body);
  auto answer = [respond = call.respond, array = request.array](const Reaches& reaches) {
    std::string body;
    JsonWriter json(body);
    if (array) json.Array();
    for (const Reach& reach : reaches) WriteReach(json, reach);
    if (array) json.End();
    respond(JsonResponse(std::move(body)));
  };
  call.parts.events.presence().Send(std::make_shared<const Broadcast>(std::move(request.messages)),
                                    std::move(answer));
}

}  // namespace idlegate::admin
