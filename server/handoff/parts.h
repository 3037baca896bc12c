// The parts of a gateway that hold what a takeover moves.
#pragma once

namespace idlegate {

class EventHub;
class EventLoop;
class WorkerPool;

namespace handoff {

class OldProcesses;

struct Parts {
  EventLoop& loop;
  WorkerPool& workers;
  EventHub& events;
  OldProcesses& old_processes;
};

}  // namespace handoff
}  // namespace idlegate
