// The real event hub on a fake loop, so that claims, replacements and presence are the gateway's.
#pragma once

#include <functional>
#include <optional>
#include <vector>

#include "server/hub/event_hub.h"
#include "tests/sim/rig.h"

namespace idlegate::sim {

class ControlLoop final : public Observer, private SessionDirectory {
 public:
  // An `online` or `offline`, as a consumer reads it.
  struct Change {
    SessionId session = 0;
    std::string identity;
    std::optional<CloseReason> offline_reason;
  };

  // It becomes the rig's presence.
  ControlLoop(FakeNetwork& network, Rig& rig, std::function<void(const Change&)> on_change);

  // Runs until it would sleep. Returns whether it did anything.
  bool Run();
  [[nodiscard]] TimePoint NextDeadline() { return loop_.timer().NextDeadline(); }

  void Publish(std::vector<SessionEvent>& events) override;
  [[nodiscard]] bool MessagesFull() const override { return false; }
  void Authorize(AuthRequest request, std::function<void(AuthAnswer)> done) override;
  void Claim(SessionId session, Identity identity, std::function<void(bool)> done) override;

 private:
  void List(SessionQuery query, std::function<void(SessionPage)> done) override;
  void Send(const BroadcastPtr&, const SessionIds&, ReachHandler done) override { done({}); }
  void Execute(SessionCommand command, std::function<void(CommandResult)> done) override;
  void ReadEvents();

  Rig& rig_;
  std::function<void(const Change&)> on_change_;
  EventLoop loop_;
  EventHub hub_;
  Cursor cursor_{hub_.log(), [] {}};
  bool mail_ = false;
};

}  // namespace idlegate::sim
