// While the event log is short of room, senders of messages take turns, over all workers.
#pragma once

#include <functional>

#include "server/worker/connection_queue.h"

namespace idlegate {

// A client that has hung up with little left unread has "last messages". They have room of their
// own and need no turn, so that its socket is soon freed.
class SenderQueue {
 public:
  SenderQueue(SharedState& shared, WorkerLoad& load, ConnectionTable& table, Kernel& kernel)
      : shared_(shared),
        load_(load),
        table_(table),
        kernel_(kernel),
        senders_(table, Connection::kSenders),
        last_senders_(table, Connection::kLastSenders) {}

  [[nodiscard]] bool has_waiters() const { return !senders_.empty() || !last_senders_.empty(); }
  // On any worker.
  [[nodiscard]] bool contended() const {
    return shared_.waiting_senders.load(std::memory_order_relaxed) != 0;
  }

  [[nodiscard]] bool MayPublish(SessionId id, bool last_messages) const;
  void Published(size_t size) { allowance_ -= static_cast<int64_t>(sizeof(SessionEvent) + size); }
  void Await(Connection& connection, bool last_messages);

  // Gives turns, by calling `run`, while there is room. Returns whether only its budget stopped it.
  bool Serve(const std::function<void(Connection&)>& run);
  void WakeLastSenders(RunQueues& queues);

 private:
  [[nodiscard]] bool OthersHaveWaitedLonger() const;
  void ShowToOtherWorkers();

  SharedState& shared_;
  WorkerLoad& load_;
  ConnectionTable& table_;
  Kernel& kernel_;
  ConnectionQueue senders_;
  ConnectionQueue last_senders_;
  size_t shown_ = 0;
  SessionId sending_ = 0;  // Whose turn it is, and how many more bytes it may publish.
  int64_t allowance_ = 0;
};

}  // namespace idlegate
