// Builds the pages of GET /sessions a slice at a time.
#pragma once

#include <deque>
#include <memory>

#include "server/admin/http_message.h"
#include "server/control/session_directory.h"
#include "server/net/alarm.h"

namespace idlegate {
class EventHub;
}

namespace idlegate::admin {

// All listings share one pace, so that however many run they never hold a core for long, and a
// worker that shares that core answers its heartbeats on time.
class SessionLister {
 public:
  SessionLister(EventLoop& loop, SessionDirectory& sessions, const EventHub& events);

  void Start(SessionQuery query, Respond respond);

 private:
  struct Listing;

  void Queue(std::shared_ptr<Listing> listing);
  void AskForSlice();
  void TakeSlice(std::shared_ptr<Listing> listing, const SessionPage& slice);

  SessionDirectory& sessions_;
  const EventHub& events_;
  std::deque<std::shared_ptr<Listing>> waiting_;
  Alarm pause_;
  // A slice may return after this object has gone.
  std::shared_ptr<char> alive_ = std::make_shared<char>();
};

}  // namespace idlegate::admin
