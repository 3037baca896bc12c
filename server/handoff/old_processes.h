// Publishes the last events of the processes that were taken over, while they close the sessions
// that could not move. There is more than one only after release 0.1, which kept its own running.
#pragma once

#include <functional>
#include <list>
#include <map>
#include <memory>
#include <optional>
#include <vector>

#include "server/handoff/message_channel.h"
#include "server/net/alarm.h"
#include "server/worker/observer.h"

namespace idlegate::handoff {

// Used from the control loop. Each session gets one close, even if its process dies or hangs.
class OldProcesses {
 public:
  OldProcesses(EventLoop& loop, Observer& observer) : loop_(loop), observer_(observer) {}

  // Takes the descriptor, and leaves it alone until Drain().
  void Add(const OldProcess& process, uint32_t version);
  // Has them close their sessions within `over`, and calls `done` once they have exited. A later
  // call can only hasten it.
  void Drain(Duration over, std::function<void()> done);
  // Reports the sessions that they still hold as closed, and lets go of them.
  void Disown();
  [[nodiscard]] bool Holds(SessionId session) const;

 private:
  struct Link final : MessageChannel::Receiver {
    Link(OldProcesses& all, const OldProcess& process, uint32_t version);

    void OnMessage(Message& message) override;
    // Destroys the link.
    void OnEnd(const std::string& cause) override;
    void ReportSinks();

    OldProcesses& owner;
    std::shared_ptr<MessageChannel> channel;
    std::map<SessionId, SessionEvent> owed;
    std::optional<SinksFull> reported;
    Alarm sinks_check{owner.loop_, [this] { ReportSinks(); }};
    Alarm overdue{owner.loop_, [this] { OnEnd("it did not stop in time"); }};
  };

  EventLoop& loop_;
  Observer& observer_;
  std::list<Link> links_;
  std::vector<std::function<void()>> drained_;
};

}  // namespace idlegate::handoff
