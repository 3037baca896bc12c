// Tells when a burst of arrivals, closes or buffers is over. One leaves free pages between live
// ones, which the allocator keeps unless it is asked to give them back.
#pragma once

#include <algorithm>
#include <cstdint>
#include <functional>
#include <utility>

#include "server/net/alarm.h"

namespace idlegate {

class BurstWatch {
 public:
  BurstWatch(EventLoop& loop, std::function<void()> burst_over)
      : loop_(loop), burst_over_(std::move(burst_over)) {}

  // `bytes` is the worker's memory in use.
  void EndTurn(int64_t bytes) {
    bytes_ = bytes;
    least_ = std::min(least_, bytes);
    most_ = std::max(most_, bytes);
    if (calm_check_.armed() || most_ - least_ < std::max(kWorthReturning, most_ / 4)) return;
    settle_by_ = loop_.turn_started() + kLongestSettling;
    AwaitCalm();
  }

 private:
  static constexpr int64_t kWorthReturning = int64_t{64} << 10;
  static constexpr Duration kCalm = std::chrono::milliseconds(200);
  static constexpr Duration kLongestSettling = std::chrono::seconds(10);

  void AwaitCalm() {
    least_ = most_ = bytes_;
    calm_check_.SetIn(kCalm);
  }
  void CheckCalm() {
    const bool calm = most_ - least_ < kWorthReturning / 8;
    calm || loop_.turn_started() >= settle_by_ ? burst_over_() : AwaitCalm();
  }

  EventLoop& loop_;
  std::function<void()> burst_over_;
  Alarm calm_check_{loop_, [this] { CheckCalm(); }};
  TimePoint settle_by_;
  int64_t bytes_ = 0;
  int64_t least_ = 0;
  int64_t most_ = 0;
};

}  // namespace idlegate
