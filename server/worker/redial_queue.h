// The turns of one worker's held sessions at dialling. Those with frames waiting go first.
#pragma once

#include <deque>
#include <map>
#include <memory>

#include "server/upstream/upstream_pool.h"
#include "server/worker/connection_table.h"

namespace idlegate {

class RedialQueue {
 public:
  explicit RedialQueue(ConnectionTable& table) : table_(table) {}

  // A session may be added again, and need not be taken out when it stops waiting.
  void Add(const std::shared_ptr<UpstreamPool>& pool, SessionId session, bool urgent);
  // A session whose turn has come, or null.
  [[nodiscard]] Connection* Next(TimePoint now);
  // After Next() has given null: when to call it again.
  [[nodiscard]] TimePoint due() const { return due_; }

 private:
  struct Waiting {
    std::deque<SessionId> urgent;
    std::deque<SessionId> idle;
  };

  Connection* Front(std::deque<SessionId>& sessions);

  ConnectionTable& table_;
  std::map<std::shared_ptr<UpstreamPool>, Waiting> pools_;
  TimePoint due_ = kNever;
};

}  // namespace idlegate
