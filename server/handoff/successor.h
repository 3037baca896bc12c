// The new process, as seen by an old one that still serves TLS sessions.
#pragma once

#include <atomic>
#include <functional>
#include <map>
#include <memory>

#include "server/handoff/message_channel.h"
#include "server/handoff/remote_directory.h"
#include "server/worker/observer.h"

namespace idlegate::handoff {

// Used from the control loop, but for MessagesFull().
class Successor final : public Observer, private MessageChannel::Receiver {
 public:
  struct Hooks {
    // The new process wants the sessions here closed within this span.
    std::function<void(Duration over)> drain;
    // It is gone, and nobody reports these sessions any more.
    std::function<void()> lost;
  };

  Successor(EventLoop& loop, const std::shared_ptr<MessageChannel>& channel,
            SessionDirectory& local, Hooks hooks);
  ~Successor() override;

  // Every session of the gateway, those of this process included.
  [[nodiscard]] SessionDirectory& sessions() { return remote_; }
  // Calls `done` once all that was published has left this process.
  void Flush(std::function<void()> done);

  void Publish(std::vector<SessionEvent>& events) override;
  [[nodiscard]] bool MessagesFull() const override { return messages_full_; }
  // The old process asks its own auth hook, so this only denies.
  void Authorize(AuthRequest request, std::function<void(AuthAnswer)> done) override;
  void Claim(SessionId session, Identity identity, std::function<void(bool)> done) override;

 private:
  void OnMessage(Message& message) override;
  void OnEnd(const std::string& cause) override;
  void OnFlushed() override;
  void UpdateMessagesFull();

  std::shared_ptr<MessageChannel> channel_;
  RemoteDirectory remote_;
  Hooks hooks_;
  std::map<SessionId, std::function<void(bool)>> claims_;
  std::function<void()> flushed_;
  bool sinks_full_ = true;  // Until the new process says otherwise.
  bool lost_ = false;
  std::atomic<bool> messages_full_ = true;
};

}  // namespace idlegate::handoff
