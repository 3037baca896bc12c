// The worker threads and their listeners, as the control loop sees them.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <utility>
#include <vector>

#include "config/config.h"
#include "server/control/pool_stats.h"
#include "server/control/session_directory.h"
#include "server/control/transfer.h"
#include "server/net/event_loop.h"
#include "server/transport/ticket_keys.h"
#include "server/worker/observer.h"

namespace idlegate {

class CertificateWatch;
class WorkerThreads;
class ListenerSet;
struct Connection;

// Used from the control loop, which is also where each `done` runs.
class WorkerPool final : public SessionDirectory {
 public:
  // A configuration with its sockets bound and its certificates loaded, not yet in force.
  struct Plan;

  // Starts the threads, with no listener yet. Raises the soft descriptor limit.
  WorkerPool(EventLoop& control, Observer& observer, size_t workers);
  // Joins the threads, and closes whatever is left without a word.
  ~WorkerPool() override;

  // A plan is made in two steps, with no Apply() between them. Neither changes anything, and each
  // throws std::runtime_error with the listener and the cause. The first is the function that this
  // returns, which blocks, and which any thread may call, even once the pool is gone.
  [[nodiscard]] std::function<std::shared_ptr<Plan>(const Config&)> Planner() const;
  void Bind(Plan& plan);
  // Both steps at once, for a process that serves nobody yet.
  std::shared_ptr<Plan> Prepare(const Config& config);
  // Cannot fail. Logs each new listener as `listening on ADDRESS (NAME)`. Removed ones drain.
  void Apply(const std::shared_ptr<Plan>& plan, std::function<void()> done);

  // What a WebSocket `health_path` answers.
  void set_ready(bool ready);
  // Some listener has no descriptors for another client.
  [[nodiscard]] bool full() const;
  // Stops accepting and closes every connection as `shutdown`, evenly over at most `over`. Calls
  // `done` once all are freed and their events published. A later call can only hasten it.
  void Drain(Duration over, std::function<void()> done);
  // Closes that share of the open sessions as `shed`, evenly, and says how many it chose.
  void Shed(double fraction, Duration over, std::function<void(size_t)> done);

  struct Draining {
    int64_t sessions = 0;
    Duration over{};
  };
  // Takes an upstream out of service in every listener that has it, or puts it back. Its sessions
  // move or close evenly. `done` gets nothing if no listener has it.
  void DrainUpstream(const std::string& address, bool draining, std::optional<Duration> over,
                     std::function<void(std::optional<Draining>)> done);

  void List(SessionQuery query, std::function<void(SessionPage)> done) override;
  void Execute(SessionCommand command, std::function<void(CommandResult)> done) override;
  void Send(const BroadcastPtr& broadcast, const SessionIds& only, ReachHandler done) override;

  [[nodiscard]] WorkerPoolStats Stats() const;
  // Calls `done` once every worker has taken a turn. A stuck worker never answers.
  void RollCall(std::function<void()> done);

  // The old process in a takeover. The descriptors that it names stay its own.
  [[nodiscard]] std::vector<ListeningSocket> ListeningSockets() const;
  [[nodiscard]] TicketKeys::State ticket_keys() const;
  // It lets the broadcasts under way finish first, and for a moment the TLS handshakes, since
  // neither can move. Calls of SessionDirectory wait for Thaw(). After `done` no socket is touched,
  // and all events are published.
  void Freeze(std::function<void()> done);
  [[nodiscard]] WorkerPoolSnapshot Export();
  // Lets go of the exported sessions and the listeners. Thaw() then serves the open sessions that
  // could not move. Calls of SessionDirectory are dropped unanswered, those that wait too.
  void Forget();
  void Thaw();

  // The new process: Inherit(), Prepare(), Apply(), Import(), and at the commit Thaw(). Inherit()
  // freezes, and both it and Import() take the descriptors. Import() may be called for one batch
  // after another, by rising id, and throws std::runtime_error.
  void Inherit(const std::vector<ListeningSocket>& sockets, TicketKeys::State ticket_keys);
  void ImportPools(std::vector<PoolSnapshot> pools);
  void Import(SessionId next_id, std::vector<SessionSnapshot> sessions);

 private:
  using Filter = std::function<bool(const Connection&)>;
  using Pools = std::vector<std::shared_ptr<UpstreamPool>>;
  // When the first and the last of so many connections close, from now.
  using Schedule = std::function<std::pair<Duration, Duration>(size_t count)>;

  static Schedule DrainSchedule(Duration over);
  void EvacuateUnwanted();
  void Evacuate(const Pools& pools, Duration over, const Filter& chosen);
  void CloseEvenly(const Filter& filter, double fraction, CloseReason reason, Schedule schedule,
                   std::function<void(size_t)> done);
  void AwaitHandshakes(TimePoint until, std::function<void()> done);
  void Hold(std::function<void()> call);
  void DrainPorts(const std::vector<std::shared_ptr<Port>>& ports);
  void SetCapacity(const Config& config);

  EventLoop& control_;
  int64_t descriptor_limit_;
  std::unique_ptr<ListenerSet> listeners_;
  std::unique_ptr<WorkerThreads> threads_;
  std::unique_ptr<CertificateWatch> certificates_;
  Duration drain_{};
  bool draining_ = false;
  bool frozen_ = false;
  bool handed_over_ = false;
  // Bounded by the admin API's connections, and by the time that a takeover may pause for.
  std::vector<std::function<void()>> held_calls_;
  std::vector<SessionId> replaced_while_frozen_;
  TimerHandle handshake_check_;
  size_t broadcasts_ = 0;  // Under way.
  std::function<void()> after_broadcasts_;
  std::vector<TimerHandle> drain_limits_;
  std::map<std::shared_ptr<const ListenerConfig>, std::shared_ptr<const Listener>> revived_;
};

}  // namespace idlegate
