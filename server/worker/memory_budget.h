// One worker's part of `max_buffered`: what each connection holds, and who waits for the limit.
#pragma once

#include <map>
#include <vector>

#include "server/worker/connection_queue.h"
#include "server/worker/overdraft.h"

namespace idlegate {

class MemoryBudget {
 public:
  MemoryBudget(MemoryAccount& account, ConnectionTable& table, RunQueues& queues)
      : account_(account),
        queues_(queues),
        waiting_(table, Connection::kAwaitingMemory),
        overdraft_(account, table, queues) {}

  [[nodiscard]] bool congested() const { return account_.congested(); }
  [[nodiscard]] int64_t bytes() const { return bytes_; }
  [[nodiscard]] bool has_waiters() const { return !waiting_.empty() || overdraft_.busy(); }
  [[nodiscard]] Overdraft& overdraft() { return overdraft_; }

  // Replaces the connection's earlier charge. It must be 0 before the connection is freed.
  void Charge(Connection& connection, size_t bytes);
  // What is kept for reconnects counts too, but makes no connection a holder that may be closed.
  void Keep(int64_t change) {
    account_.buffered += change;
    account_.kept += change;
  }
  // Openings stay for as long as their sessions, so they must leave room for the rest.
  [[nodiscard]] bool MayKeep(size_t size) const {
    return account_.kept + static_cast<int64_t>(size) <= account_.limit / 2;
  }
  // The connection is paused at the limit, and is woken when that eases or for the overdraft.
  void Await(Connection& connection);
  void WakeIfEased();
  // The connections whose close would free at least the average holding, the largest first.
  [[nodiscard]] std::vector<Connection*> LargeHolders() const;

 private:
  struct Holder {
    Connection* connection;
    size_t bytes;
  };

  MemoryAccount& account_;
  RunQueues& queues_;
  std::map<SessionId, Holder> holders_;
  int64_t bytes_ = 0;
  ConnectionQueue waiting_;
  Overdraft overdraft_;
};

}  // namespace idlegate
