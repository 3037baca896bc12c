// The latest events, kept for replay within a count and a number of bytes.
#pragma once

#include <deque>
#include <vector>

#include "server/events/codec.h"
#include "server/events/event_format.h"

namespace idlegate {

class History {
 public:
  static constexpr size_t kMaxBytes = size_t{24} << 20;

  History(const EventFormat& format, size_t max_events)
      : format_(format), max_events_(max_events) {}

  void set_max_events(size_t max_events);
  void Push(EventPtr event);
  // As EventHub::ReadHistory().
  [[nodiscard]] std::vector<EventPtr> Read(uint64_t after, size_t max_bytes) const;

  [[nodiscard]] size_t size() const { return events_.size(); }
  [[nodiscard]] size_t bytes() const { return bytes_; }

  // The events that follow `after`. An import adds them to those of earlier imports.
  void Export(uint64_t after, Encoder& out) const;
  void Import(Decoder& in);

 private:
  void Trim();

  const EventFormat& format_;
  size_t max_events_;
  std::deque<EventPtr> events_;
  size_t bytes_ = 0;
  uint64_t forgotten_through_ = 0;
};

}  // namespace idlegate
