#include "server/worker/observer_link.h"

namespace idlegate {
namespace {

// A long read of short messages is published in parts, so that the sinks can push back in time.
constexpr size_t kMaxUnpublishedEvents = 64;

// Runs `task` on the worker, from any thread, if the worker is still there.
template <typename Task>
void PostIfAlive(const std::weak_ptr<EventLoop>& loop, Task task) {
  if (const auto alive = loop.lock()) alive->Post(std::move(task));
}

}  // namespace

SessionEvent& ObserverLink::Add(SessionEvent::Type type, const Connection& connection) {
  if (events_.size() >= kMaxUnpublishedEvents) Publish();
  const Session& session = connection.session;
  return events_.emplace_back(SessionEvent{.type = type,
                                           .address = session.address(),
                                           .session = session.id(),
                                           .time = kernel_.Now(),
                                           .listener = connection.binding->route.config,
                                           .identity = session.identity()});
}

void ObserverLink::DropClaim(SessionId id, const Identity& identity) {
  events_.push_back(
      {.type = SessionEvent::Type::kClaimDropped, .session = id, .identity = identity});
}

void ObserverLink::Publish() {
  if (!events_.empty()) observer_.Publish(events_);
}

void ObserverLink::Authorize(const Connection& connection, const Opening& opening) {
  const SessionId id = connection.session.id();
  observer_.Authorize({.session = id,
                       .listener = connection.binding->route.config,
                       .address = connection.session.address(),
                       .identity = Identity(opening.identity.value_or("")),
                       .frame = opening.frame,
                       .fields = opening.fields,
                       .headers = opening.headers},
                      [loop = loop_, receiver = &receiver_, id](const AuthAnswer& answer) {
                        PostIfAlive(loop, [=] { receiver->Authorized(id, answer); });
                      });
}

void ObserverLink::Claim(const Session& session) {
  // The close of an earlier session with this identity may be among the events.
  Publish();
  observer_.Claim(
      session.id(), session.identity(),
      [loop = loop_, receiver = &receiver_, id = session.id(), identity = session.identity()](
          bool granted) { PostIfAlive(loop, [=] { receiver->Claimed(id, identity, granted); }); });
}

}  // namespace idlegate
