// Session queries and commands between two gateway processes.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <variant>

#include "server/control/session_directory.h"
#include "server/handoff/message_channel.h"

namespace idlegate::handoff {

// Both ends have one. Calls go to the other process, and its calls go to `local`. A process that
// does not answer in time lists nothing and is busy.
class RemoteDirectory final : public SessionDirectory {
 public:
  RemoteDirectory(EventLoop& loop, std::shared_ptr<MessageChannel> channel, SessionDirectory& local,
                  uint64_t last_call = 0);
  // Gives up on the calls that are under way.
  ~RemoteDirectory() override;

  void List(SessionQuery query, std::function<void(SessionPage)> done) override;
  void Execute(SessionCommand command, std::function<void(CommandResult)> done) override;

  // Throws Error unless `message` is one of its calls or answers, or Unknown.
  void Handle(Message& message);
  [[nodiscard]] uint64_t last_call() const { return last_call_; }

 private:
  struct Call {
    std::function<void(Message* answer)> done;  // With null if there is none.
    TimerHandle timeout;
  };

  template <typename Request>
  void Ask(Request request, std::function<void(Message*)> done);
  void Settle(uint64_t call, Message* answer);

  EventLoop& loop_;
  std::shared_ptr<MessageChannel> channel_;
  SessionDirectory& local_;
  uint64_t last_call_;
  std::map<uint64_t, Call> calls_;
};

}  // namespace idlegate::handoff
