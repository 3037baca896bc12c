// All sessions of one gateway, which takeovers can leave spread over several processes.
#pragma once

#include <functional>
#include <list>
#include <vector>

#include "server/control/pool_stats.h"
#include "server/control/session_directory.h"
#include "server/handoff/predecessor.h"

namespace idlegate::handoff {

// Used from the control loop.
class CrossProcessDirectory final : public SessionDirectory {
 public:
  // `own` are this process's sessions. The events of older processes go to `observer`.
  CrossProcessDirectory(EventLoop& loop, SessionDirectory& own, Observer& observer);

  void List(SessionQuery query, std::function<void(SessionPage)> done) override;
  void Execute(SessionCommand command, std::function<void(CommandResult)> done) override;
  void Send(const BroadcastPtr& broadcast, const SessionIds& only, ReachHandler done) override;

  // Adds the open sessions of older processes.
  void AddTo(WorkerPoolStats& stats) const;
  // Has the older processes close their sessions within `over`, and calls `done` once they have
  // exited. A later call replaces `done`.
  void Drain(Duration over, std::function<void()> done);
  // Reports the sessions that older processes still hold as closed, and lets go of them.
  void Disown();

  // Adds an older process, whose messages are read from the next Resume() on.
  void Add(PredecessorState state);
  // Holds back calls, which would change sessions that are being moved, and older processes.
  void Pause();
  [[nodiscard]] std::vector<PredecessorState> Export() const;
  void Resume();
  // After a commit: held and later calls go to `successor`, which also has the older processes.
  void Retire(SessionDirectory& successor);

 private:
  [[nodiscard]] std::vector<Addressee> OlderAddressees(const Broadcast& broadcast,
                                                       const SessionIds& only) const;
  void OnPredecessorEnd(Predecessor& ended);
  void RunHeldCalls();

  EventLoop& loop_;
  SessionDirectory& own_;
  Observer& observer_;
  SessionDirectory* successor_ = nullptr;
  std::list<Predecessor> predecessors_;
  std::function<void()> drained_;
  bool paused_ = false;
  // Bounded by the admin API's connections, and by the time that a takeover may pause for.
  std::vector<std::function<void()>> held_calls_;
};

}  // namespace idlegate::handoff
