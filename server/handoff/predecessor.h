// An old process that still serves TLS sessions, as seen by the one that reports them.
#pragma once

#include <functional>
#include <map>
#include <memory>

#include "server/handoff/message_channel.h"
#include "server/handoff/remote_directory.h"
#include "server/worker/observer.h"

namespace idlegate::handoff {

// Used from the control loop. Starts paused.
class Predecessor final : private MessageChannel::Receiver {
 public:
  // Takes the descriptor. `on_end` may destroy it. By then the end of each of its sessions has been
  // published.
  Predecessor(EventLoop& loop, PredecessorState state, Observer& observer, SessionDirectory& local,
              std::function<void(Predecessor&)> on_end);
  ~Predecessor();

  void Resume();
  void Pause();
  // For the next process in line, while paused.
  [[nodiscard]] PredecessorState Export() const;

  void Drain(Duration over);
  // Ends it as if the process had died.
  void Disown() { OnEnd("it did not stop in time"); }
  [[nodiscard]] SessionDirectory& sessions() { return remote_; }
  // For each of its sessions, the event to publish should the process die.
  [[nodiscard]] const std::map<SessionId, SessionEvent>& owed() const { return owed_; }

 private:
  void OnMessage(Message& message) override;
  void OnEnd(const std::string& cause) override;
  void OnEvents(std::vector<SessionEvent>& events);
  void OnClaim(const ClaimCall& claim);
  void ReportSinks();

  EventLoop& loop_;
  Observer& observer_;
  std::shared_ptr<MessageChannel> channel_;
  RemoteDirectory remote_;
  std::function<void(Predecessor&)> on_end_;
  std::map<SessionId, SessionEvent> owed_;
  // Shared with the observer's answers, which may come after this is gone.
  std::shared_ptr<std::map<SessionId, Identity>> unanswered_claims_;
  bool sinks_full_ = false;  // As the old process was last told.
  TimerHandle sinks_check_;
};

}  // namespace idlegate::handoff
