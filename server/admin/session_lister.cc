#include "server/admin/session_lister.h"

#include <algorithm>
#include <utility>

#include "server/admin/session_json.h"
#include "server/hub/event_hub.h"

namespace idlegate::admin {
namespace {

constexpr size_t kSliceSize = 125;
// The timer rounds this up to its next millisecond.
constexpr std::chrono::microseconds kSlicePause{500};

}  // namespace

struct SessionLister::Listing {
  SessionQuery rest;
  Respond respond;
  std::string body;
  JsonWriter json{body};
};

SessionLister::SessionLister(EventLoop& loop, SessionDirectory& sessions, const EventHub& events)
    : sessions_(sessions), events_(events), pause_(loop, [this] { AskForSlice(); }) {}

void SessionLister::Start(SessionQuery query, Respond respond) {
  auto listing = std::make_shared<Listing>();
  listing->rest = std::move(query);
  listing->respond = std::move(respond);
  listing->json.Object().Key("sessions").Array();
  Queue(std::move(listing));
}

void SessionLister::Queue(std::shared_ptr<Listing> listing) {
  waiting_.push_back(std::move(listing));
  if (!pause_.armed()) AskForSlice();
}

void SessionLister::AskForSlice() {
  if (waiting_.empty()) return;
  pause_.SetIn(kSlicePause);
  auto listing = std::move(waiting_.front());
  waiting_.pop_front();
  SessionQuery query = listing->rest;
  query.limit = std::min(query.limit, kSliceSize);
  sessions_.List(std::move(query),
                 [this, listing, alive = std::weak_ptr(alive_)](const SessionPage& slice) {
                   if (!alive.expired()) TakeSlice(listing, slice);
                 });
}

void SessionLister::TakeSlice(std::shared_ptr<Listing> listing, const SessionPage& slice) {
  auto& [rest, respond, body, json] = *listing;
  for (const SessionInfo& session : slice.sessions) {
    WriteSession(json, session, events_);
    rest.after = session.id;
    --rest.limit;
  }
  if (slice.more && rest.limit > 0) return Queue(std::move(listing));
  const auto next = slice.more ? std::optional(events_.FormatSessionId(rest.after)) : std::nullopt;
  json.End().Field("next", next).End();
  respond(JsonResponse(std::move(body)));
}

}  // namespace idlegate::admin
