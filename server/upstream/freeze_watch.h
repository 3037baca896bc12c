// Finds out with a few pings a second whether a whole backend has frozen, however many sessions it
// has.
#pragma once

#include <algorithm>
#include <array>

#include "config/timeouts.h"
#include "server/session/backends.h"

namespace idlegate {

// Some handlers never answer a ping, so only the silence of a connection that has answered one
// raises doubt. While there is doubt, every session asks for itself.
class FreezeWatch {
 public:
  // `answers` says whether the session's connection has ever answered a ping.
  UpstreamProbe ProbeDue(bool answers, TimePoint now) {
    if (now >= After(unanswered_since_, kDoubtAfter)) return UpstreamProbe::kCheck;
    TimePoint& next = next_probe_[answers ? 1 : 0];
    if (now < next) return UpstreamProbe::kNone;
    next = now + kProbeEvery;
    if (!answers) return UpstreamProbe::kSample;
    Awaits(now);
    return UpstreamProbe::kCheck;
  }

  void Heard(TimePoint now) {
    heard_at_ = now;
    unanswered_since_ = kNever;
  }

  // A connection that has answered before was pinged at `asked`.
  void Awaits(TimePoint asked) { unanswered_since_ = std::min(unanswered_since_, asked); }

  // That connection has gone, so its silence shows nothing.
  void Withdraw(TimePoint asked) {
    if (asked <= unanswered_since_) unanswered_since_ = kNever;
  }

  // Since when a ping sent at `asked`, and every other, has gone unanswered. kNever without doubt.
  TimePoint SilentSince(TimePoint asked, bool answers) {
    if (answers && heard_at_ <= asked) Awaits(asked);
    return heard_at_ <= asked && unanswered_since_ != kNever ? asked : unanswered_since_;
  }

 private:
  static constexpr Duration kProbeEvery = std::chrono::seconds(1);
  static constexpr Duration kDoubtAfter = std::chrono::milliseconds(500);

  std::array<TimePoint, 2> next_probe_{};
  TimePoint heard_at_;
  TimePoint unanswered_since_ = kNever;
};

}  // namespace idlegate
