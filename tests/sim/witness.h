// Watches one client, its backend and their events, and holds the gateway to its promises.
#pragma once

#include "server/worker/observer.h"
#include "tests/sim/deadline_check.h"
#include "tests/sim/presence_check.h"
#include "tests/sim/stream_check.h"

namespace idlegate::sim {

// Every check throws Violation.
class Witness {
 public:
  explicit Witness(Record its_record) : record(std::move(its_record)) {}

  void OnEvent(const SessionEvent& event);
  // Does nothing unless the visit has changed or one of its deadlines has passed, which is what
  // makes a crowd cheap.
  void Check(TimePoint now);
  void CheckAtEnd() const;

  Record record;
  PresenceCheck* presence = nullptr;  // Of its identity, if it has one.
  bool changed = true;

 private:
  StreamCheck streams_{record};
  DeadlineCheck deadlines_{record};
  TimePoint due_ = kNever;
};

}  // namespace idlegate::sim
