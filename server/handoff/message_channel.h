// A message socket that the control loop drives.
#pragma once

#include <memory>
#include <string>

#include "server/handoff/message_socket.h"
#include "server/net/event_loop.h"

namespace idlegate::handoff {

// Held in a shared_ptr, so that a receiver may drop it from inside a call.
class MessageChannel : public std::enable_shared_from_this<MessageChannel> {
 public:
  class Receiver {
   public:
    // An Error that it throws ends the channel.
    virtual void OnMessage(Message& message) = 0;
    // The last call.
    virtual void OnEnd(const std::string& cause) = 0;
    // Output that had to wait has gone.
    virtual void OnFlushed() {}

   protected:
    ~Receiver() = default;
  };

  // Starts paused.
  MessageChannel(EventLoop& loop, MessageSocket socket);
  ~MessageChannel();

  // Calls `receiver` from later turns of the loop.
  void Resume(Receiver& receiver);
  // Leaves the socket alone, so that another process can be given it. Send() only queues.
  void Pause();
  void Send(Message message);
  // Sends nothing that still waits, and tells the peer why if the stream is between messages.
  void Abandon(const std::string& cause);

  [[nodiscard]] const MessageSocket& socket() const { return socket_; }
  [[nodiscard]] size_t backlog() const { return socket_.unsent().size(); }

 private:
  void Watch(bool writable);
  void OnReady();

  EventLoop& loop_;
  MessageSocket socket_;
  Receiver* receiver_ = nullptr;
  bool awaits_room_ = false;
};

}  // namespace idlegate::handoff
