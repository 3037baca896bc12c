// Tells a receiver that refuses one event from one that refuses everything.
#pragma once

#include <cstddef>
#include <cstdint>

namespace idlegate {

// After a batch has been refused a few times, a probe is sent: something that the receiver has no
// cause to refuse. If that is accepted, the batch is halved until one event is left. That event is
// given up only after refusals and accepted probes have alternated, so that a receiver which has
// just recovered gets it.
class RefusalJudge {
 public:
  enum class Step : uint8_t {
    kWait,      // Send the batch again, after the usual back-off.
    kProbe,     // Send a probe at once.
    kHalve,     // Send the first half of the batch at once.
    kSetAside,  // Give up the batch's only event.
  };

  void Accepted() { refusals_ = contrasts_ = 0; }

  Step Refused(size_t events) {
    if (searching_ && events > 1) return Step::kHalve;
    return searching_ || ++refusals_ >= kRefusalsBeforeProbe ? Step::kProbe : Step::kWait;
  }

  Step Probed(bool accepted, size_t events) {
    searching_ = accepted;
    contrasts_ = accepted && events == 1 ? contrasts_ + 1 : 0;
    if (accepted && events > 1) return Step::kHalve;
    return contrasts_ > kContrasts ? Step::kSetAside : Step::kWait;
  }

  [[nodiscard]] bool searching() const { return searching_; }

 private:
  static constexpr int kRefusalsBeforeProbe = 3;
  static constexpr int kContrasts = 3;

  int refusals_ = 0;
  int contrasts_ = 0;
  bool searching_ = false;
};

}  // namespace idlegate
