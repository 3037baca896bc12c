// The worker threads and their listeners, as the control loop sees them.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "config/config.h"
#include "server/net/event_loop.h"
#include "server/worker/observer.h"
#include "server/worker/session_directory.h"
#include "server/worker/stats.h"

namespace idlegate {

// Used from the control loop, which is also where each `done` runs.
class Fleet final : public SessionDirectory {
 public:
  // A configuration with its sockets bound and its certificates loaded, not yet in force.
  struct Plan;

  // Starts the threads, with no listener yet. Raises the descriptor limit and logs the capacity.
  Fleet(EventLoop& control, Observer& observer, size_t workers);
  // Joins the threads.
  ~Fleet() override;

  // Changes nothing. Throws std::runtime_error with the listener and the cause.
  std::shared_ptr<Plan> Prepare(const Config& config);
  // Cannot fail. Logs each new listener as `listening on ADDRESS (NAME)`. Removed ones drain.
  void Apply(const std::shared_ptr<Plan>& plan, std::function<void()> done);

  // What a WebSocket `health_path` answers.
  void set_ready(bool ready);
  // Stops accepting and closes every connection as `shutdown`, evenly over at most `over`. Calls
  // `done` once all are freed and their events published. A later call can only hasten it.
  void Drain(Duration over, std::function<void()> done);
  // Closes that share of the open sessions as `shed`, evenly, and says how many it chose.
  void Shed(double fraction, Duration over, std::function<void(size_t)> done);

  void List(SessionQuery query, std::function<void(SessionPage)> done) override;
  void Execute(SessionCommand command, std::function<void(CommandResult)> done) override;

  [[nodiscard]] FleetStats Stats() const;
  // Calls `done` once every worker has taken a turn. A stuck worker never answers.
  void RollCall(std::function<void()> done);
};

}  // namespace idlegate
