// The routes that concern the gateway as a whole.
#include <fmt/format.h>
#include <fmt/ranges.h>
#include <spdlog/spdlog.h>

#include <algorithm>

#include "config/duration.h"
#include "server/admin/event_streams.h"
#include "server/admin/handlers.h"
#include "server/admin/liveness_check.h"
#include "server/admin/metrics.h"
#include "server/admin/page_files.h"
#include "server/admin/parameters.h"
#include "server/control/worker_pool.h"
#include "server/hub/event_hub.h"

namespace idlegate::admin {
namespace {

HttpResponse Closing(int64_t sessions, Duration over) {
  std::string body;
  JsonWriter(body).Object().Field("sessions", sessions).Field("over", FormatDuration(over)).End();
  return JsonResponse(std::move(body));
}

const char* ContentTypeOf(std::string_view file) {
  if (file.ends_with(".html")) return "text/html; charset=utf-8";
  if (file.ends_with(".css")) return "text/css; charset=utf-8";
  if (file.ends_with(".svg")) return "image/svg+xml";
  return "text/javascript; charset=utf-8";
}

}  // namespace

void ShowLiveness(const Call& call) { call.liveness.Ask(call.respond); }

void ShowReadiness(const Call& call) {
  if (const std::string_view cause = call.parts.operations.Unreadiness(); !cause.empty()) {
    throw HttpError(HttpStatus::kUnavailable, std::string(cause));
  }
  call.respond(FieldResponse("status", "ready"));
}

void ShowMetrics(const Call& call) {
  const Operations& operations = call.parts.operations;
  const EventHub& events = call.parts.events;
  call.respond({.body = MetricsText({.node = events.node(),
                                     .boot = events.boot(),
                                     .ready = operations.ready(),
                                     .workers = call.parts.workers.Stats(),
                                     .events = events.Stats(),
                                     .http = call.http,
                                     .event_streams = call.streams.size(),
                                     .event_stream_gaps = call.streams.gaps(),
                                     .process = operations.Counters()}),
                .content_type = "text/plain; version=0.0.4; charset=utf-8"});
}

void StreamEvents(const Call& call) {
  // A browser that reconnects repeats the URL, and adds the header with a newer id.
  const auto& header = call.request.last_event_id;
  call.respond({.content_type = "text/event-stream",
                .stream = call.streams.Open(header ? header : call.request.Parameter("after"))});
}

void ListUndelivered(const Call& call) {
  call.respond({.content_type = "application/x-ndjson", .stream = call.streams.OpenUndelivered()});
}

void Reload(const Call& call) {
  call.parts.operations.Reload([respond = call.respond](const std::vector<std::string>& faults) {
    if (faults.empty()) return respond(FieldResponse("status", "reloaded"));
    std::string body;
    JsonWriter json(body);
    json.Object().Field("error", fmt::format("{}", fmt::join(faults, "\n"))).Key("faults").Array();
    for (const std::string& fault : faults) json.Value(fault);
    json.End().End();
    respond(JsonResponse(std::move(body), HttpStatus::kUnprocessable));
  });
}

void Drain(const Call& call) {
  const auto over = ParseDrainBody(call.request.body);
  int64_t sessions = 0;
  for (const auto& listener : call.parts.workers.Stats().listeners) {
    sessions += listener.stats.sessions.value();
  }
  call.respond(Closing(sessions, call.parts.operations.Drain(over)));
}

void Shed(const Call& call) {
  const ShedRequest shed = ParseShedBody(call.request.body);
  auto answer = [respond = call.respond, over = shed.over](size_t sessions) {
    spdlog::info("shedding {} sessions over {}", sessions, FormatDuration(over));
    respond(Closing(static_cast<int64_t>(sessions), over));
  };
  call.parts.workers.Shed(shed.percent / 100, shed.over, std::move(answer));
}

void ShowPageFile(const Call& call) {
  const std::string name = call.subject.empty() ? "index.html" : call.subject;
  const auto files = PageFiles();
  const auto file = std::ranges::find(files, name, &PageFile::name);
  if (file == files.end()) throw HttpError(HttpStatus::kNotFound, "there is no file " + name);
  // A load balancer may check `/`, and a browser shows the page whatever its status.
  const bool unready = call.subject.empty() && !call.parts.operations.ready();
  call.respond({.status = unready ? HttpStatus::kUnavailable : HttpStatus::kOk,
                .body = std::string(file->text),
                .content_type = ContentTypeOf(name)});
}

}  // namespace idlegate::admin
