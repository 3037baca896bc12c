// Finds live sessions and gives them commands.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/control/broadcast.h"
#include "server/worker/observer.h"

namespace idlegate {

struct SessionInfo {
  SessionId id = 0;
  std::shared_ptr<const ListenerConfig> listener;
  Address address;
  Identity identity;
  std::optional<Address> upstream;
  Duration age{};
  Duration since_heard{};
  Duration since_data{};
  uint64_t bytes_in = 0;
  uint64_t bytes_out = 0;
  bool held = false;
  std::optional<Duration> round_trip;
  Duration time_left = kOff;  // Until `deadline_reason` closes it, if nothing happens.
  CloseReason deadline_reason = CloseReason::kIdleTimeout;
  TimeoutOverrides overrides;
};

struct SessionQuery {
  std::optional<std::string> listener;
  std::optional<std::string> identity;
  std::optional<Address> address;  // Port 0 matches any.
  SessionId after = 0;
  size_t limit = 100;
};

struct SessionPage {
  std::vector<SessionInfo> sessions;  // By rising id.
  bool more = false;
};

struct SessionCommand {
  enum class Kind : uint8_t { kShow, kOverride, kClose, kTouch, kSend };

  Kind kind = Kind::kShow;
  SessionId session = 0;
  TimeoutOverrides timeouts;                  // Of kOverride: laid over earlier ones.
  CloseReason reason = CloseReason::kKicked;  // Of kClose.
  Duration after{};                           // Of kClose.
  std::string body;                           // Of kSend.
};

struct CommandResult {
  enum class Status : uint8_t { kDone, kNotFound, kRefused, kBusy };

  Status status = Status::kNotFound;
  std::string cause;    // Of kRefused and kBusy.
  SessionInfo session;  // Of kDone.
};

using SessionIds = std::shared_ptr<const std::vector<SessionId>>;

// Used from the control loop, which is also where each `done` runs, later.
class SessionDirectory {
 public:
  virtual ~SessionDirectory() = default;

  virtual void List(SessionQuery query, std::function<void(SessionPage)> done) = 0;
  virtual void Execute(SessionCommand command, std::function<void(CommandResult)> done) = 0;
  // `only`, unless it is null, has every session that can be meant, and so saves a search.
  virtual void Send(const BroadcastPtr& broadcast, const SessionIds& only, ReachHandler done) = 0;
};

}  // namespace idlegate
