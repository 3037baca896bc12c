// One worker's line to the Observer. It gathers a turn's events, and brings the answers to its
// questions back to the worker's thread.
#pragma once

#include <memory>
#include <vector>

#include "server/net/event_loop.h"
#include "server/worker/connection.h"
#include "server/worker/observer.h"

namespace idlegate {

class ObserverLink {
 public:
  // The session may have gone by the time of its answer.
  class Receiver {
   public:
    virtual void Authorized(SessionId id, const AuthAnswer& answer) = 0;
    virtual void Claimed(SessionId id, const Identity& identity, bool granted) = 0;

   protected:
    ~Receiver() = default;
  };

  ObserverLink(Observer& observer, const std::shared_ptr<EventLoop>& loop, Receiver& receiver)
      : observer_(observer), loop_(loop), kernel_(loop->kernel()), receiver_(receiver) {}

  // The caller fills in what is particular to the type, before any other call.
  SessionEvent& Add(SessionEvent::Type type, const Connection& connection);
  void DropClaim(SessionId id, const Identity& identity);
  void Publish();

  void Authorize(const Connection& connection, const Opening& opening);
  void Claim(const Session& session);

 private:
  Observer& observer_;
  std::weak_ptr<EventLoop> loop_;
  Kernel& kernel_;
  Receiver& receiver_;
  std::vector<SessionEvent> events_;
};

}  // namespace idlegate
