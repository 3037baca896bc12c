// Checks that nothing of one visit is overdue: a verdict, a close, a read or a pong.
#pragma once

#include "tests/sim/due.h"
#include "tests/sim/record.h"

namespace idlegate::sim {

class DeadlineCheck {
 public:
  explicit DeadlineCheck(const Record& record) : record_(record) {}

  // After each change to the visit, and before the gateway runs past a deadline.
  void Check(Due& due);

 private:
  // The time by which the gateway has acted on what happened at `time`.
  [[nodiscard]] TimePoint Promptly(TimePoint time) const;
  // When the sinks next have room for a client that was paused for them.
  [[nodiscard]] TimePoint SinksHaveRoom() const;
  // Something of the session's own keeps its bytes from moving.
  [[nodiscard]] bool HeldUpByItself() const;

  void CheckTimeouts(Due& due) const;
  void CheckService(Due& due) const;
  void CheckFrozenBackend(Due& due) const;
  void CheckClientHangUp(Due& due) const;
  void CheckAbandonedGreeting(Due& due) const;
  void CheckSocketsFreed(Due& due) const;

  const Record& record_;
  TimePoint clear_since_;     // Of its own backlogs. It is kNever while it has one.
  TimePoint all_read_since_;  // It is kNever while bytes of the client's wait unread.
};

}  // namespace idlegate::sim
