// Recognises a run of refused events, in which the webhook judges each without backing off.
#pragma once

#include <chrono>
#include <utility>

#include "config/timeouts.h"

namespace idlegate {

// The first event of a run is judged slowly, in case the receiver is recovering. Each later one
// needs the same refusals and accepted probes, with no waits between them. That lasts only while
// the receiver accepts something new after each event that is set aside, which a receiver that is
// down, or recognises only repeats, never does.
class RefusalRun {
 public:
  static constexpr Duration kLongestLull = std::chrono::seconds(10);

  void SetAside(long status) {
    End();
    status_ = status;
    awaits_acceptance_ = true;
  }

  // For a batch, never for a repeat.
  void Accepted(TimePoint now) {
    if (std::exchange(awaits_acceptance_, false)) until_ = now + kLongestLull;
  }

  // The receiver has failed in a way that may have nothing to do with one event.
  void End() { *this = {}; }

  [[nodiscard]] bool Includes(long status, TimePoint now) const {
    return status == status_ && now < until_;
  }

 private:
  long status_ = 0;
  bool awaits_acceptance_ = false;
  TimePoint until_ = TimePoint::min();
};

}  // namespace idlegate
