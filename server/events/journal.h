// Numbers events, and hands each to the history and to every sink.
#pragma once

#include <array>
#include <string>
#include <string_view>
#include <vector>

#include "server/events/history.h"

namespace idlegate {

class Backlog;

class Journal {
 public:
  Journal(const EventFormat& format, size_t history) : format_(format), history_(format, history) {}

  void AddBacklog(Backlog& backlog) { backlogs_.push_back(&backlog); }

  // `body` is as EventFormat writes it.
  void Append(EventType type, std::string_view body);
  // Publishes a gap over the next `count` numbers.
  void Skip(uint64_t count);

  // Lends the next numbers to Redis, which decides how many it needs. Events wait meanwhile.
  void Hold() { holding_ = true; }
  // Publishes an event that got such a number, to all but the backlog that it came from.
  void Adopt(const EventPtr& event, const Backlog* source);
  void Release();

  [[nodiscard]] uint64_t last_seq() const { return last_seq_; }
  [[nodiscard]] History& history() { return history_; }
  [[nodiscard]] size_t held_message_bytes() const { return held_message_bytes_; }
  [[nodiscard]] const auto& counts() const { return counts_; }

  // Not while holding. Leaves out the history through `sent_ahead`.
  void Export(uint64_t sent_ahead, Encoder& out) const;
  void Import(Decoder& in);

 private:
  struct Held {
    EventType type;
    std::string body;
  };

  const EventFormat& format_;
  History history_;
  std::vector<Backlog*> backlogs_;
  uint64_t last_seq_ = 0;
  bool holding_ = false;
  std::vector<Held> held_;
  size_t held_message_bytes_ = 0;
  std::array<uint64_t, kEventTypeNames.size()> counts_{};
};

}  // namespace idlegate
