// The parts of a gateway that hold what a takeover moves.
#pragma once

namespace idlegate {

class EventHub;
class EventLoop;
class Fleet;

namespace handoff {

class Lineage;

struct Parts {
  EventLoop& loop;
  Fleet& fleet;
  EventHub& events;
  Lineage& lineage;
};

}  // namespace handoff
}  // namespace idlegate
