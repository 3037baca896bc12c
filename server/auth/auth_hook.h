// Asks an HTTP service whether to admit each client.
#pragma once

#include <array>
#include <functional>
#include <list>
#include <map>
#include <optional>
#include <string>

#include "server/events/event_format.h"
#include "server/outbound/http_client.h"

namespace idlegate {

enum class AuthOutcome : uint8_t { kAdmitted, kDenied, kTimeout, kError, kOverloaded };

inline constexpr auto kAuthOutcomeNames =
    std::to_array<std::string_view>({"admitted", "denied", "timeout", "error", "overloaded"});

class AuthHook {
 public:
  static constexpr size_t kMaxRunning = 256;  // For each URL, so that a hung one harms no other.
  static constexpr size_t kMaxPendingBytes = size_t{64} << 20;

  AuthHook(EventLoop& loop, const EventFormat& format) : loop_(loop), format_(format) {}

  void Ask(const AuthRequest& request, std::function<void(AuthAnswer)> done);

  [[nodiscard]] const auto& outcomes() const { return outcomes_; }
  [[nodiscard]] size_t pending() const { return pending_; }

 private:
  struct Call {
    std::shared_ptr<const ListenerConfig> listener;
    std::function<void(AuthAnswer)> done;
    TimePoint asked;
    std::string body;
    size_t cost;
    std::unique_ptr<Alarm> waiting_limit;  // Null once it runs.
  };

  using Calls = std::list<Call>;

  // The calls to one hook.
  struct Lane {
    Lane(EventLoop& loop, LoopThread& thread, const AuthConfig& auth, std::function<void()> drop)
        : client(loop, thread, auth.url, auth.tls), unused(loop, std::move(drop)) {}

    HttpClient client;
    Alarm unused;
    Calls waiting;
    Calls running;
  };

  using LaneKey = std::pair<std::string, ClientTlsConfig>;

  // Throws std::runtime_error, as when the process is out of descriptors.
  Lane& LaneFor(const AuthConfig& auth);
  void StartNext(Lane& lane);
  void OnAnswer(Lane& lane, Calls::iterator call, const HttpAnswer& reply);
  void Finish(Lane& lane, Calls::iterator call, AuthOutcome outcome, AuthAnswer answer = {});
  void Warn(const ListenerConfig& listener, std::string_view cause);

  EventLoop& loop_;
  const EventFormat& format_;
  std::optional<LoopThread> thread_;
  std::map<LaneKey, Lane> lanes_;
  size_t pending_ = 0;
  size_t pending_bytes_ = 0;
  std::array<uint64_t, kAuthOutcomeNames.size()> outcomes_{};
  TimePoint next_warning_;
};

}  // namespace idlegate
