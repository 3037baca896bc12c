#include "server/session/lifecycle.h"

#include "server/net/assert.h"

namespace idlegate {
namespace {

bool MayFollow(Phase next, Phase last) {
  using enum Phase;
  const bool in_transport = last == kAccepted || last == kTransport;
  switch (next) {
    case kAccepted:
    case kTransport:
    case kGreeting:
      return in_transport;
    case kAuthorizing:
      return in_transport || last == kGreeting;
    case kClaiming:
      return last == kAuthorizing || last == kAnswer;
    case kAnswer:
      return last == kAuthorizing || last == kClaiming;
    case kRefusing:
      return last == kAnswer;
    case kRunning:
      return in_transport || last == kAuthorizing || last == kClaiming || last == kAnswer;
    case kClosing:
      break;
  }
  return last != kClosing;
}

}  // namespace

void Lifecycle::Enter(Phase next) {
  IDLEGATE_ASSERT(MayFollow(next, phase()));
  state_.phase = next;
}

void Lifecycle::HalfClose(Side first) {
  IDLEGATE_ASSERT(!half_closed());
  state_.first_to_finish =
      first == Side::kClient ? FirstToFinish::kClient : FirstToFinish::kUpstream;
}

void Lifecycle::Dial() {
  IDLEGATE_ASSERT(!upstream().attached() && !closing());
  state_.sides[Side::kUpstream] =
      Endpoint{.link = Link::kDialling, .withheld = upstream().withheld};
}

void Lifecycle::Detach() {
  IDLEGATE_ASSERT(upstream().attached() && !closing());
  state_.sides[Side::kUpstream] = Endpoint{.withheld = upstream().withheld};
}

void Lifecycle::Connected() {
  IDLEGATE_ASSERT(upstream().link == Link::kDialling);
  state_.sides[Side::kUpstream].link = Link::kConnected;
}

void Lifecycle::Release(Side side) {
  IDLEGATE_ASSERT(state_.sides[side].attached());
  state_.sides[side].link = Link::kReleased;
}

void Lifecycle::Pause(Side from) {
  IDLEGATE_ASSERT(state_.sides[from].receiving == Receiving::kOpen);
  state_.sides[from].receiving = Receiving::kPaused;
}

void Lifecycle::Resume(Side from) {
  IDLEGATE_ASSERT(state_.sides[from].paused());
  state_.sides[from].receiving = Receiving::kOpen;
}

void Lifecycle::AwaitRoom() {
  IDLEGATE_ASSERT(!client().ended());
  state_.sides[Side::kClient].receiving = Receiving::kAwaitingRoom;
}

void Lifecycle::StopAwaitingRoom() {
  IDLEGATE_ASSERT(client().awaits_room());
  state_.sides[Side::kClient].receiving = Receiving::kPaused;
}

void Lifecycle::Seal(Side to) {
  Endpoint& side = state_.sides[to];
  if (side.sending == Sending::kOpen) side.sending = Sending::kSealed;
}

bool Lifecycle::Finish(Side to) {
  Endpoint& side = state_.sides[to];
  if (!side.attached() || side.sending != Sending::kSealed) return false;
  side.sending = Sending::kFinished;
  return true;
}

std::string_view Lifecycle::BrokenInvariant() const {
  if (client().link == Link::kNone || client().link == Link::kDialling) {
    return "the client never connected";
  }
  if (upstream().awaits_room()) return "an upstream waits for room in the event log";
  if (closing()) return {};
  if (!client().connected() || upstream().link == Link::kReleased) {
    return "a side was released before the close";
  }
  if ((phase() == Phase::kAnswer || phase() == Phase::kRefusing) && !upstream().attached()) {
    return "an answer is awaited from no upstream";
  }
  if (upstream().withheld) return running() ? "" : "a client is held before it runs";
  for (const Side side : kSides) {
    const Endpoint& other = state_.sides[Other(side)];
    const Sending sending = state_.sides[side].sending;
    if (other.ended() && (!half_closed() || sending == Sending::kOpen)) {
      return "the end of a stream was not passed on";
    }
    if (!other.ended() && (sending == Sending::kSealed || sending == Sending::kFinished)) {
      return "a stream was ended before its source";
    }
  }
  return {};
}

}  // namespace idlegate
