// Chooses what to send to learn whether a receiver that refuses an event accepts others.
#pragma once

#include <optional>
#include <vector>

#include "server/events/feed.h"

namespace idlegate {

// A repeat disturbs no order, so it is the usual probe. But a receiver that cannot store anything
// may still recognise a repeat, so before an event is given up for a 5xx, a new one must be
// accepted.
class WebhookProbes {
 public:
  explicit WebhookProbes(Feed& feed) : feed_(feed) {}

  // Call it before the feed pops that many.
  void Delivered(size_t count);

  // An accepted event to send again, as a probe for the batch at the front. Empty if there is none.
  std::optional<Event> Repeat(size_t batch);
  [[nodiscard]] bool repeated() const { return repeated_; }

  // Whether the first event, refused with that status, may be given up.
  [[nodiscard]] bool Proven(long status) const {
    return overtaken_ != 0 || (repeated_ && status < 500);
  }
  // First a gap for that event with the one that follows it; then each later one alone, so that it
  // overtakes only what was refused. Empty if there is none to try.
  std::vector<Event> NextNew(long status);
  // After one of those was refused: whether the next may follow with no back-off.
  [[nodiscard]] bool MayGoOnAtOnce() const { return repeated_ && tried_ % kTriesInARow != 0; }
  void NewAccepted() { overtaken_ = tried_; }

 private:
  static constexpr size_t kTriesInARow = 32;

  Feed& feed_;
  std::optional<Event> last_;
  std::optional<Event> last_message_;
  bool repeated_ = false;
  bool tried_gap_ = false;
  size_t tried_ = 0;      // The place in the feed of the last new event.
  size_t overtaken_ = 0;  // Events at the front that an accepted one has passed.
};

}  // namespace idlegate
