// Sends events to the readers of GET /events. A reader is only a cursor in the log.
#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "server/admin/http_message.h"
#include "server/net/alarm.h"

namespace idlegate {
class EventHub;
}

namespace idlegate::admin {

// Must outlive the streams that it opens.
class EventStreams {
 public:
  static constexpr size_t kMaxStreams = 96;

  EventStreams(EventLoop& loop, EventHub& events);

  // `last_event_id` is "BOOT:SEQ" or "SEQ". Without it only new events are sent. Throws HttpError.
  std::shared_ptr<BodyStream> Open(const std::optional<std::string>& last_event_id);
  // The events that a sink has set aside, as JSON lines.
  std::shared_ptr<BodyStream> OpenUndelivered();
  // Each open stream ends after the events published so far.
  void EndAll();

  [[nodiscard]] size_t size() const { return readers_.size(); }
  [[nodiscard]] uint64_t gaps() const { return gaps_; }

 private:
  class Reader;

  [[nodiscard]] uint64_t ResumePoint(std::string_view last_event_id) const;
  void Add(Reader* reader);
  void Remove(Reader* reader);
  void RestartRound();
  void OnEvents();
  void WakeNext();
  void KeepAlive();

  EventHub& events_;
  std::vector<Reader*> readers_;
  size_t last_woken_ = 0;
  size_t wakes_owed_ = 0;
  Alarm wake_;
  Alarm keep_alive_;
  uint64_t gaps_ = 0;
};

}  // namespace idlegate::admin
