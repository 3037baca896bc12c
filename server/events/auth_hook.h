// Asks an HTTP service whether to admit each client.
#pragma once

#include <array>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <string>

#include "server/events/curl_driver.h"
#include "server/events/event_format.h"
#include "server/events/event_stats.h"

namespace idlegate {

class AuthHook {
 public:
  static constexpr size_t kMaxRunning = 256;  // For each URL, so that a hung one harms no other.
  static constexpr size_t kMaxPendingBytes = size_t{64} << 20;

  AuthHook(EventLoop& loop, const EventFormat& format)
      : loop_(loop), format_(format), curl_(loop) {}

  void Ask(const AuthRequest& request, std::function<void(AuthAnswer)> done);
  // When an admitted session was asked about, if its listener has `duplicates: replace`. A slow
  // answer must not let a connection replace the one that its client made after giving up on it.
  std::optional<TimePoint> TakeAskedAt(SessionId session);

  void AddTo(EventStats& stats) const;

 private:
  struct Call {
    SessionId session;
    std::shared_ptr<const ListenerConfig> listener;
    std::function<void(AuthAnswer)> done;
    TimePoint asked;
    std::string body;
    size_t cost;
    std::unique_ptr<Alarm> deadline;
    std::unique_ptr<Transfer> transfer;
  };

  using Calls = std::list<Call>;

  struct Lane {
    Calls waiting;
    Calls running;
  };

  void StartNext(Lane& lane);
  void OnAnswer(Calls::iterator call, const Transfer::Outcome& outcome);
  void Finish(Calls::iterator call, AuthOutcome outcome, AuthAnswer answer = {});
  void Warn(const ListenerConfig& listener, std::string_view cause);

  EventLoop& loop_;
  const EventFormat& format_;
  CurlDriver curl_;
  std::map<std::string, Lane> lanes_;
  std::map<SessionId, TimePoint> asked_at_;
  size_t pending_ = 0;
  size_t pending_bytes_ = 0;
  std::array<uint64_t, kAuthOutcomeNames.size()> outcomes_{};
  TimePoint next_warning_;
};

}  // namespace idlegate
