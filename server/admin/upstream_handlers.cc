// The routes that list upstreams, and take one out of service or put it back.
#include <spdlog/spdlog.h>

#include "config/duration.h"
#include "server/admin/handlers.h"
#include "server/admin/parameters.h"
#include "server/control/worker_pool.h"
#include "server/hub/event_hub.h"

namespace idlegate::admin {
namespace {

void SetDraining(const Call& call, bool draining, std::optional<Duration> over) {
  const auto answer = [respond = call.respond, address = call.subject,
                       draining](std::optional<WorkerPool::Draining> outcome) {
    if (!outcome) {
      return respond(
          ErrorResponse(HttpStatus::kNotFound, "no listener has the upstream " + address));
    }
    std::string body;
    JsonWriter json(body);
    json.Object().Field("sessions", outcome->sessions);
    if (draining) json.Field("over", FormatDuration(outcome->over));
    json.End();
    spdlog::info("upstream {} {}", address, draining ? "is draining" : "takes sessions again");
    respond(JsonResponse(std::move(body)));
  };
  call.parts.workers.DrainUpstream(call.subject, draining, over, answer);
}

}  // namespace

void ListUpstreams(const Call& call) {
  std::string body;
  JsonWriter json(body);
  json.Object().Key("upstreams").Array();
  for (const auto& listener : call.parts.workers.Stats().listeners) {
    for (const UpstreamStatus& status : listener.upstreams) {
      json.Object().Field("listener", listener.name);
      if (!listener.route.empty()) json.Field("route", listener.route);
      json.Field("upstream", status.upstream)
          .Field("address", status.address)
          .Field("state", ConfigName(status.state))
          .Field("sessions", status.connections)
          .Field("since", call.parts.events.format().FormatTime(status.since))
          .Field("cause", status.cause.empty() ? std::nullopt : std::optional(status.cause))
          .End();
    }
  }
  json.End().End();
  call.respond(JsonResponse(std::move(body)));
}

void DrainUpstream(const Call& call) { SetDraining(call, true, ParseDrainBody(call.request.body)); }

void ResumeUpstream(const Call& call) { SetDraining(call, false, std::nullopt); }

}  // namespace idlegate::admin
