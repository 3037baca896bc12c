// Decides when a worker lets events gather. Waking up costs as much as answering a heartbeat, so
// many heartbeats share one wake-up; anything else is served at once.
#pragma once

#include <algorithm>
#include <cstdint>
#include <utility>

#include "config/timeouts.h"

namespace idlegate {

class Gatherer {
 public:
  // A connection has sent heartbeats in this turn.
  void NoteHeartbeats() { ++beating_; }
  // Anything but heartbeats has happened in this turn, so someone may be waiting for an answer.
  void NoteTalk() { talk_ = true; }

  void EndTurn(TimePoint now, Duration batch_delay) {
    const uint64_t beating = std::exchange(beating_, 0);
    if (std::exchange(talk_, false)) quiet_from_ = now + kConversationPause;
    // A lone client that waits for each pong gains nothing from it.
    lean_turns_ = !gathering_ ? lean_turns_ : beating < 2 ? lean_turns_ + 1 : 0;
    if (lean_turns_ >= kMaxLeanTurns) {
      lean_turns_ = 0;
      quiet_from_ = std::max(quiet_from_, now + kRetryAfter);
    }
    const bool frequent = gathering_ || beating > 1 || now - last_beat_ < batch_delay / 2;
    gathering_ = beating != 0 && frequent && now >= quiet_from_;
    if (beating != 0) last_beat_ = now;
  }

  [[nodiscard]] bool gathering() const { return gathering_; }

 private:
  static constexpr Duration kConversationPause = std::chrono::milliseconds(250);
  static constexpr Duration kRetryAfter = std::chrono::milliseconds(100);
  static constexpr int kMaxLeanTurns = 4;

  uint64_t beating_ = 0;
  bool talk_ = false;
  TimePoint quiet_from_;
  TimePoint last_beat_;
  int lean_turns_ = 0;
  bool gathering_ = false;
};

}  // namespace idlegate
