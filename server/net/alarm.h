// One deadline on a loop's timer, cancelled when its owner goes.
#pragma once

#include <functional>
#include <utility>

#include "server/net/event_loop.h"

namespace idlegate {

class Alarm : private TimerNode {
 public:
  // `ring` may set the alarm again, or destroy it.
  Alarm(EventLoop& loop, std::function<void()> ring)
      : TimerNode(&Ring), loop_(loop), ring_(std::move(ring)) {}
  ~Alarm() { Cancel(); }

  void SetAt(TimePoint when) { loop_.timer().Refresh(*this, when); }
  void SetIn(Duration delay) { SetAt(After(loop_.Now(), delay)); }
  void Cancel() { loop_.timer().DelTimeout(*this); }

  using TimerNode::armed;
  using TimerNode::deadline;

 private:
  static void Ring(TimerNode& node) {
    const auto ring = static_cast<Alarm&>(node).ring_;
    ring();
  }

  EventLoop& loop_;
  std::function<void()> ring_;
};

}  // namespace idlegate
