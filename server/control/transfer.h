// Sessions and listeners in the form in which they pass from one process to the next.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <unordered_map>
#include <vector>

#include "server/control/session_directory.h"
#include "server/routing/listener.h"
#include "server/session/session.h"
#include "server/transport/transport.h"

namespace idlegate {

class Worker;

// Times are those of the monotonic clock, which both processes share.
struct SessionSnapshot {
  // With the timing in force. Sessions under the same settings share one pointer.
  std::shared_ptr<const ListenerConfig> listener;
  Session::State session;
  SavedState framing;  // In place of the session's own, whose layout is this release's.
  Transport::State transport;
  std::optional<Address> upstream;  // Set where the upstream has a descriptor.
  bool address_admitted = false;
  TimePoint dial_deadline = kNever;  // Of the attempt under way.
  SavedState journal_framing;  // These two are in place of the session's own, as `framing` is.
  SavedState answer_framing;
};

// What is known of the upstreams of one listener, or of one of its routes.
struct PoolSnapshot {
  std::string name;
  HostPort listen;
  UpstreamPool::State state;
  std::string route;
};

struct WorkerPoolSnapshot {
  SessionId next_id = 1;
  std::vector<SessionSnapshot> moving;  // By rising id.
  std::vector<SessionInfo> staying;     // The open sessions that cannot move.
  std::vector<PoolSnapshot> pools;
};

// One worker's part. Its loop must not be running.
namespace transfer {

using ConfigCache = std::unordered_map<const Listener*, std::shared_ptr<const ListenerConfig>>;

// Changes nothing; the descriptors stay the worker's.
void Export(Worker& worker, ConfigCache& configs, WorkerPoolSnapshot& into);
// Lets go of what Export() gave, and leaves those connections standing. Closes what cannot
// move and is not open yet.
void Forget(Worker& worker);
// Takes the descriptors, and touches no socket until the loop runs. Throws std::runtime_error.
void Import(Worker& worker, const std::shared_ptr<const Listener>& listener,
            SessionSnapshot snapshot);

}  // namespace transfer
}  // namespace idlegate
