// Sends the new process the last events of the sessions that could not move to it.
#pragma once

#include <atomic>
#include <functional>
#include <memory>

#include "server/handoff/message_channel.h"
#include "server/worker/observer.h"

namespace idlegate::handoff {

// Used from the control loop, but for MessagesFull() and LastMessagesFull().
class EventForwarder final : public Observer, private MessageChannel::Receiver {
 public:
  // `drain` is called when the new process wants the sessions closed within a span.
  EventForwarder(std::shared_ptr<MessageChannel> channel, std::function<void(Duration)> drain);
  ~EventForwarder() override { channel_->Pause(); }

  // Calls `done` once all that was published has left this process.
  void Flush(std::function<void()> done);

  void Publish(std::vector<SessionEvent>& events) override;
  [[nodiscard]] bool MessagesFull() const override { return messages_full_; }
  [[nodiscard]] bool LastMessagesFull() const override { return last_messages_full_; }
  // No session opens in a process that has been taken over.
  void Authorize(AuthRequest, std::function<void(AuthAnswer)> done) override { done({}); }
  void Claim(SessionId, Identity, std::function<void(bool)> done) override { done(false); }

 private:
  void OnMessage(Message& message) override;
  void OnEnd(const std::string& cause) override;
  void OnFlushed() override;
  void UpdateRoom();

  std::shared_ptr<MessageChannel> channel_;
  std::function<void(Duration)> drain_;
  std::function<void()> flushed_;
  SinksFull sinks_{.full = true};  // Until the new process says otherwise.
  bool lost_ = false;
  std::atomic<bool> messages_full_ = true;
  std::atomic<bool> last_messages_full_ = false;
};

}  // namespace idlegate::handoff
