// Numbers events and writes them into the log's index as JSON, a large one a few pieces at a time.
#pragma once

#include <array>
#include <deque>
#include <string>
#include <string_view>

#include "server/events/event_format.h"
#include "server/events/log_index.h"

namespace idlegate {

// Adds JSON that is already whole, in as many records as it takes.
void AppendJson(LogIndex& index, const OriginPtr& origin, uint64_t first_seq, Record whole);

// Events that follow a large message wait behind it.
class EventWriter {
 public:
  EventWriter(const EventFormat& format, LogIndex& index) : format_(format), index_(index) {}

  // `body` is as EventFormat writes it. A message's `payload` is added to it.
  void Add(EventType type, std::string_view body, std::string payload = {});
  // Publishes a gap over the next `count` numbers.
  void Skip(uint64_t count);
  // Writes about `budget` bytes of what waits.
  void Continue(size_t budget);

  [[nodiscard]] bool busy() const { return !waiting_.empty(); }
  [[nodiscard]] size_t waiting_bytes() const { return waiting_bytes_; }
  [[nodiscard]] uint64_t last_seq() const { return last_seq_; }
  void set_last_seq(uint64_t seq) { last_seq_ = seq; }
  [[nodiscard]] const auto& counts() const { return counts_; }

 private:
  struct Waiting {
    EventType type;
    uint64_t first_seq;
    uint64_t seq;
    std::string json;     // All of it, or of a large message all before its payload.
    std::string payload;  // Of a large message.
    size_t written = 0;   // Of `payload`.
    bool is_text = false;

    [[nodiscard]] size_t bytes() const { return sizeof(Waiting) + json.size() + payload.size(); }
  };

  void Put(EventType type, uint64_t count, std::string payload);
  void WritePiece(Waiting& large);

  const EventFormat& format_;
  LogIndex& index_;
  std::deque<Waiting> waiting_;
  size_t waiting_bytes_ = 0;
  std::string json_;
  uint64_t last_seq_ = 0;
  std::array<uint64_t, kEnumNames<EventType>.size()> counts_{};
};

}  // namespace idlegate
