// Spells events, times and session ids for one node and boot.
#pragma once

#include <optional>
#include <string>
#include <string_view>

#include "server/events/clock_offset.h"
#include "server/events/event.h"
#include "server/events/json_writer.h"
#include "server/net/event_loop.h"
#include "server/worker/observer.h"

namespace idlegate {

class EventFormat {
 public:
  // Picks a random boot.
  EventFormat(EventLoop& loop, std::string node);

  [[nodiscard]] const OriginPtr& own_origin() const { return own_; }
  [[nodiscard]] const std::string& node() const { return own_->node; }
  [[nodiscard]] const std::string& boot() const { return own_->boot; }
  void SetOrigin(std::string node, std::string boot);
  // The members `node` and `boot`.
  [[nodiscard]] const std::string& origin() const { return origin_; }

  [[nodiscard]] std::string FormatSessionId(SessionId id) const;
  [[nodiscard]] std::optional<SessionId> ParseSessionId(std::string_view text) const;

  // Looks at the wall clock again, in case it was set.
  void SyncClock();
  [[nodiscard]] const ClockOffset& clock() const { return clock_; }
  [[nodiscard]] std::string FormatTime(TimePoint time) const;

  // The members `session`, `listener`, `address` and, unless they are empty, `route` and
  // `identity`.
  void WriteSession(const SessionEvent& event, std::string& out) const;

  // A body is all of an event's members but `seq` and a message's payload. These append one to
  // `out`.
  JsonWriter StartBody(EventType type, TimePoint time, std::string& out) const;
  // `session` is what WriteSession() wrote for this event.
  void WriteBody(EventType type, const SessionEvent& event, std::string_view session,
                 std::string& out) const;

  [[nodiscard]] std::string Gap(const Origin& origin, uint64_t from, uint64_t to) const;

 private:
  // Each result is valid until the next call.
  std::string_view TimeText(TimePoint time) const;
  std::string_view SessionIdText(SessionId id) const;

  EventLoop& loop_;
  OriginPtr own_;
  std::string origin_;
  ClockOffset clock_;
  // Calendar arithmetic is slow, and most events share their second with the one before.
  mutable std::time_t cached_second_ = -1;
  mutable std::string cached_time_;
  mutable std::string session_id_;
};

}  // namespace idlegate
