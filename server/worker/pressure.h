// Watches the two pressures that come from outside a session: full sinks and `max_buffered`.
#pragma once

#include "server/worker/context.h"

namespace idlegate {

class Pressure {
 public:
  explicit Pressure(Context& context) : context_(context) {}

  // Once a turn. It sets timers only while something is parked or buffered.
  void Attend();

 private:
  void Poll();
  void Unpark(std::vector<ConnectionRef>& parked);
  void CheckCap();
  void ShedLargest();
  void OfferFreedMemory();

  Context& context_;
  bool polling_ = false;
  bool checking_cap_ = false;
  bool offering_ = false;
  uint64_t progress_seen_ = 0;
  int checks_without_progress_ = 0;
  int64_t peak_bytes_ = 0;
};

}  // namespace idlegate
