// The events that one sink has yet to deliver. When it is full, new ones give way to a gap.
#pragma once

#include <deque>

#include "server/events/codec.h"
#include "server/events/event_format.h"

namespace idlegate {

class Backlog {
 public:
  static constexpr size_t kMaxBytes = size_t{16} << 20;

  // Messages that it `keeps` are never dropped and take none of kMaxBytes: their senders are held
  // back instead.
  Backlog(const EventFormat& format, bool keeps_messages)
      : format_(format), keeps_messages_(keeps_messages) {}

  void Push(const EventPtr& event);
  // How many events from the front make a batch within both limits. At least one, unless empty().
  size_t Batch(size_t max_events, size_t max_bytes);
  [[nodiscard]] const Event& operator[](size_t index) const { return *events_[index]; }
  void Pop(size_t count);

  [[nodiscard]] bool empty() const { return size() == 0; }
  [[nodiscard]] size_t size() const { return events_.size() + (gap_from_ != 0 ? 1 : 0); }
  [[nodiscard]] size_t bytes() const { return droppable_bytes_ + message_bytes_; }
  [[nodiscard]] size_t message_bytes() const { return message_bytes_; }
  [[nodiscard]] uint64_t dropped() const { return dropped_; }

  void Export(Encoder& out);
  void Import(Decoder& in);

 private:
  [[nodiscard]] bool Keeps(const Event& event) const {
    return keeps_messages_ && event.type == EventType::kMessage;
  }
  size_t& BytesOf(const Event& event) { return Keeps(event) ? message_bytes_ : droppable_bytes_; }
  void Append(EventPtr event);
  void CloseGap();

  const EventFormat& format_;
  bool keeps_messages_;
  std::deque<EventPtr> events_;
  size_t droppable_bytes_ = 0;
  size_t message_bytes_ = 0;
  bool shedding_ = false;
  uint64_t gap_from_ = 0;  // If not 0, a gap that may still grow follows `events_`.
  uint64_t gap_to_ = 0;
  uint64_t dropped_ = 0;
};

}  // namespace idlegate
