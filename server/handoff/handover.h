// The running process's side of a takeover. Until the commit, any failure leaves it serving.
#pragma once

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>

#include "server/handoff/event_forwarder.h"
#include "server/handoff/message_channel.h"
#include "server/handoff/parts.h"
#include "server/handoff/unix_socket.h"

namespace idlegate::handoff {

// Used from the control loop. Callers are served one at a time; the others wait in the backlog.
class Handover final : private MessageChannel::Receiver {
 public:
  struct Hooks {
    // Why the gateway cannot be taken over just now, or an empty view.
    std::function<std::string_view()> obstacle;
    std::function<std::optional<ListeningSocket>()> admin_socket;
    std::function<void(bool paused)> paused;
    // Only what cannot move is left. `successor` is 0 if its id is hidden from this process.
    std::function<void(pid_t successor)> committed;
    // The new process wants what is left closed within this span.
    std::function<void(Duration over)> hasten;
  };

  // `listener` is bound to `path`, which is removed in the end unless a successor has it.
  Handover(const Parts& parts, std::string path, UniqueFd listener, Hooks hooks);
  ~Handover();

  [[nodiscard]] bool under_way() const { return channel_ != nullptr; }
  // Does nothing unless a takeover is under way.
  void Abort(const std::string& cause);
  // Calls `done` once the successor, if there is one, has been sent every event.
  void Flush(std::function<void()> done);

 private:
  enum class Step : uint8_t {
    kIdle,
    kHello,
    kOlderExits,
    kPrepared,
    kSinksSettle,
    kWorkersStop,
    kHolding
  };

  void AwaitCaller();
  void Accept();
  void Enter(Step step, Duration patience);
  void OnMessage(Message& message) override;
  void OnEnd(const std::string& cause) override { Abort(cause); }
  void Greet(const Hello& hello);
  void SendOffer();
  void SettleSinks();
  void StopWorkers();
  void SendState();
  void SendCommit();

  Parts parts_;
  std::string path_;
  UniqueFd listener_;
  Hooks hooks_;

  Step step_ = Step::kIdle;
  uint64_t attempt_ = 0;
  TimerHandle timeout_;
  std::shared_ptr<MessageChannel> channel_;
  Peer peer_;
  TimePoint paused_at_;
  size_t moving_ = 0;
  size_t staying_ = 0;
  std::optional<EventForwarder> forwarder_;
};

}  // namespace idlegate::handoff
