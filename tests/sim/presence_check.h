// Checks one identity's `online` and `offline` against its clients, and the rule for duplicates.
#pragma once

#include <map>
#include <vector>

#include "tests/sim/due.h"
#include "tests/sim/record.h"

namespace idlegate::sim {

class PresenceCheck {
 public:
  // Also tells the namesakes of each other.
  void Add(Record& record);

  void OnOnline(const Record& record, TimePoint now);
  void OnOffline(const Record& record, CloseReason reason, TimePoint now);
  // A backend has read this client's CONNECT or upgrade request.
  static void OnGreeted(const Record& record);
  void Check(Due& due) const;
  void CheckAtEnd() const;

 private:
  std::vector<Record*> records_;
  bool online_ = false;
  TimePoint changed_at_;
  std::map<SessionId, CloseReason> offline_reasons_;
};

}  // namespace idlegate::sim
