// At `max_buffered`, lets one client at a time finish its message past the limit. Without that,
// unfinished messages would fill the limit and wait for each other for ever.
#pragma once

#include <cstdint>
#include <optional>

#include "server/worker/connection_queue.h"

namespace idlegate {

// One for each worker. The workers take turns by ticket, and each worker's clients in order.
class Overdraft {
 public:
  Overdraft(MemoryAccount& account, ConnectionTable& table, RunQueues& queues)
      : account_(account),
        table_(table),
        queues_(queues),
        waiting_(table, Connection::kAwaitingOverdraft) {}

  [[nodiscard]] bool HeldBy(SessionId id) const { return holder_id_ == id; }
  [[nodiscard]] bool busy() const { return ticket_ || !waiting_.empty(); }

  // Queues the connection, if only the limit keeps it from going on with its message.
  void Request(Connection& connection);
  // Once a turn, and every few milliseconds while busy(). It may return a holder that has kept
  // others waiting for too long, which the caller closes before it calls again.
  [[nodiscard]] Connection* Attend(TimePoint now);

 private:
  [[nodiscard]] bool StillNeeds(const Connection& holder);
  [[nodiscard]] bool Overstays(TimePoint now);
  bool GrantToNext(TimePoint now);
  void PassTicketOn();

  MemoryAccount& account_;
  ConnectionTable& table_;
  RunQueues& queues_;
  ConnectionQueue waiting_;
  std::optional<uint64_t> ticket_;
  SessionId holder_id_ = 0;
  ConnectionRef holder_;
  size_t most_held_ = 0;
  TimePoint counted_until_;
  Duration used_{};
};

}  // namespace idlegate
