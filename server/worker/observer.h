// What workers tell and ask the control loop.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "config/config.h"
#include "server/net/address.h"
#include "server/protocol/close_reason.h"
#include "server/session/auth_answer.h"
#include "server/session/host.h"
#include "server/session/identity.h"

namespace idlegate {

// The events of one session come in order, from one worker.
struct SessionEvent {
  enum class Type : uint8_t {
    kOpen,
    kMessage,
    kClientFinished,  // Only for presence, between the two of a session with an identity.
    kClose,
    kClaimDropped,  // Only for presence: a session that made a claim will never be present.
    kReconnect,
  };

  // Of kOpen. A client that never reached an upstream is not present, and its kClose follows.
  [[nodiscard]] bool reached() const { return reason != CloseReason::kUpstreamUnreachable; }

  Type type = Type::kOpen;
  CloseReason reason = CloseReason::kClientClosed;  // Of kClientFinished, kClose and kReconnect.
  Address address;
  SessionId session = 0;
  TimePoint time;
  std::shared_ptr<const ListenerConfig> listener;
  Identity identity;    // With its namespace, and valid UTF-8.
  Duration duration{};  // Of kClose, the age. Of kOpen, how long ago the client gave its name.
  uint64_t bytes_in = 0;
  uint64_t bytes_out = 0;
  std::string payload;               // Of kMessage. Of kClose, the cause, if one is known.
  std::shared_ptr<const Move> move;  // Of kReconnect, whose `duration` is how long it was held.
};

struct AuthRequest {
  SessionId session = 0;
  std::shared_ptr<const ListenerConfig> listener;
  Address address;
  Identity identity;  // What the client claims, without the namespace.
  std::string frame;
  std::vector<std::pair<std::string, std::string>> fields;
  std::vector<std::pair<std::string, std::string>> headers;
};

// Workers call these from their own threads, and none may block. Each `done` is called exactly
// once, from any thread, unless the observer is destroyed first.
class Observer {
 public:
  virtual ~Observer() = default;

  // Takes all of `events` and leaves it empty.
  virtual void Publish(std::vector<SessionEvent>& events) = 0;
  // While this holds, workers take no message from a client. They ask again shortly.
  [[nodiscard]] virtual bool MessagesFull() const = 0;
  // Likewise for the last messages of clients that have hung up, which have room of their own.
  [[nodiscard]] virtual bool LastMessagesFull() const { return MessagesFull(); }
  // False while messages have long had no room, so that new clients should go elsewhere.
  [[nodiscard]] virtual bool Ready() const { return true; }
  // While this holds, workers accept nobody, which bounds the opens and closes still to come.
  [[nodiscard]] virtual bool Backlogged() const { return false; }
  // The id as events have it.
  [[nodiscard]] virtual std::string SessionName(SessionId id) const { return std::to_string(id); }
  virtual void Authorize(AuthRequest request, std::function<void(AuthAnswer)> done) = 0;
  // For `duplicates: refuse`, after the events published so far. A granted identity is held for
  // the session until its kOpen or kClaimDropped, and another claim of it waits for that.
  virtual void Claim(SessionId session, Identity identity, std::function<void(bool)> done) = 0;
};

}  // namespace idlegate
