// The owners of one worker's state, for the code that drives its connections. Only the worker's
// thread uses them, and each uses only those before it.
#pragma once

#include <map>
#include <memory>

#include "server/net/event_loop.h"
#include "server/upstream/dialer.h"
#include "server/worker/client_limits.h"
#include "server/worker/gatherer.h"
#include "server/worker/memory_budget.h"
#include "server/worker/observer_link.h"
#include "server/worker/redial_queue.h"
#include "server/worker/sender_queue.h"

namespace idlegate {

struct WorkerParts {
  struct Warnings {
    LogLimiter handshakes;
    LogLimiter closes;
    LogLimiter upstreams;
  };

  const std::shared_ptr<EventLoop> loop;
  SharedState& shared;
  const size_t index;
  ObserverLink observer;

  WorkerLoad& load = shared.loads[index];
  SocketIo io{loop->kernel()};
  OutputBatches output{};
  Bindings bindings{*this, index};
  ConnectionTable table{};
  std::map<SessionId, Dialer> dialers{};
  RunQueues queues{table, shared.memory};
  MemoryBudget memory{shared.memory, table, queues};
  SenderQueue senders{shared, load, table, loop->kernel()};
  RedialQueue redials{table};
  ClientLimits limits{shared, loop->kernel()};
  Gatherer gatherer{};
  Warnings warnings{};
};

}  // namespace idlegate
