// A sink's place in the log, and the whole events that follow it.
#pragma once

#include <deque>
#include <functional>
#include <string>

#include "server/events/cursor.h"

namespace idlegate {

// The place is stored under the sink's name, and outlasts a takeover and, with `state`, a restart.
// So the events may be of an earlier boot. What the log has dropped comes as a gap.
class Feed final : private EventLog::Consumer {
 public:
  // While a feed that `keeps` messages has yet to take one, the log does not drop it: it pauses the
  // senders. `on_ready` is called when events that had to be loaded are there.
  Feed(EventLog& log, std::string its_name, EventTypes its_types, bool keeps,
       std::function<void()> on_ready);
  ~Feed();

  // How many events from the front make a batch within both limits: at least one, unless none is
  // ready. They are all of one origin, and stay as they are until Pop(). It also reads ahead.
  size_t Batch(size_t max_events, size_t max_bytes);
  // Loads what follows a batch of that size, while the batch is being delivered.
  void ReadAhead(size_t batch_bytes, size_t batch_events = SIZE_MAX);
  [[nodiscard]] const Event& operator[](size_t index) const { return ready_[index].event; }
  // Reads on to that event, but no more than `max_bytes` past the first. Returns whether it is
  // there.
  bool Reach(size_t index, size_t max_bytes);
  [[nodiscard]] Event GapForFirst() const;
  // Removes that many events from the front, once the sink has delivered them.
  void Pop(size_t count);
  // Puts a gap in the place of the first event, which the log keeps as undelivered.
  void SetAside();

  // Nothing in the log is left for it.
  [[nodiscard]] bool empty() const;
  // The log has nothing for it behind that many events from the front.
  [[nodiscard]] bool EndsWith(size_t count) const;
  // These two also count the types that the sink does not take.
  [[nodiscard]] uint64_t waiting_events() const;
  [[nodiscard]] uint64_t waiting_bytes() const;
  [[nodiscard]] uint64_t dropped() const { return dropped_; }

 private:
  struct Ready {
    Event event;
    Place after;
  };

  void Resume(const SinkPlace& from) override;
  bool ReadNext();
  void CountSkipped(const Cursor::Piece& piece);
  void ReportSkipped();

  EventLog& log_;
  Cursor cursor_;
  std::deque<Ready> ready_;
  size_t ready_bytes_ = 0;
  std::string large_;  // The pieces so far of an event that has several.
  uint64_t dropped_ = 0;
  // The types that the sink took in the previous process and takes no longer. Such events before
  // `inherited_end_` were due to it, so the log says how many it skips.
  EventTypes given_up_{0};
  uint64_t inherited_end_ = 0;
  uint64_t skipped_ = 0;
};

}  // namespace idlegate
