// The parts of a gateway that hold what a takeover moves.
#pragma once

namespace idlegate {

class EventHub;
class EventLoop;
class WorkerPool;

namespace handoff {

class CrossProcessDirectory;

struct Parts {
  EventLoop& loop;
  WorkerPool& workers;
  EventHub& events;
  CrossProcessDirectory& directory;
};

}  // namespace handoff
}  // namespace idlegate
