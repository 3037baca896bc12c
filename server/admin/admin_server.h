// The admin API and the status page, served from the control loop.
#pragma once

#include <functional>
#include <memory>

#include "server/admin/operations.h"

namespace idlegate {

struct AdminConfig;
class EventHub;
class EventLoop;
class WorkerPool;

// Used from the control loop. What it is given must outlive it.
class AdminServer {
 public:
  struct Parts {
    EventLoop& loop;
    WorkerPool& workers;
    EventHub& events;
    Operations& operations;
  };

  // `listener` is bound, listening and non-blocking. It stays the caller's: the server never closes
  // it or shuts it down. Nothing is accepted before StartAccepting(). Throws std::runtime_error.
  AdminServer(const Parts& parts, int listener, const AdminConfig& config);
  // Cuts every connection. Answers that arrive later are dropped.
  ~AdminServer();

  void StartAccepting();
  // Connections that were already accepted are still served.
  void StopAccepting();

  // Event streams that were opened under another `token` end.
  void SetTokens(const AdminConfig& config);

  // For shutdown, and for the old process after a takeover. Stops accepting for good, answers the
  // requests under way, ends each event stream after the events published so far, and then calls
  // `done`: within a second, whatever the clients do. `done` must not destroy the server.
  // The listener may be closed once this returns. A later call replaces an earlier one.
  void Finish(std::function<void()> done);

 private:
  class Impl;
  std::unique_ptr<Impl> impl_;
};

}  // namespace idlegate
