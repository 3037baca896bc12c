#include "server/handoff/message_channel.h"

#include <utility>

namespace idlegate::handoff {
namespace {

constexpr int kMessagesPerTurn = 64;

}  // namespace

MessageChannel::MessageChannel(EventLoop& loop, MessageSocket socket)
    : loop_(loop), socket_(std::move(socket)) {}

MessageChannel::~MessageChannel() { Pause(); }

void MessageChannel::Resume(Receiver& receiver) {
  receiver_ = &receiver;
  // Messages that were read earlier raise no event of their own.
  Watch(true);
}

void MessageChannel::Pause() {
  receiver_ = nullptr;
  loop_.Unwatch(socket_.fd());
}

void MessageChannel::Send(Message message) {
  socket_.Queue(std::move(message));
  if (receiver_ == nullptr) return;
  socket_.Flush();
  if (backlog() != 0 && !awaits_room_) Watch(true);
}

void MessageChannel::Abandon(const std::string& cause) {
  Pause();
  if (backlog() == 0) socket_.Send(Decline{cause});
}

void MessageChannel::Watch(bool writable) {
  awaits_room_ = writable;
  loop_.Watch(socket_.fd(), writable ? EPOLLIN | EPOLLOUT : EPOLLIN,
              [this](uint32_t) { OnReady(); });
}

void MessageChannel::OnReady() {
  const auto self = shared_from_this();
  try {
    socket_.Flush();
    if (awaits_room_ && backlog() == 0) {
      Watch(false);
      receiver_->OnFlushed();
    }
    for (int i = 0; i < kMessagesPerTurn && receiver_ != nullptr; ++i) {
      std::optional<Message> message = socket_.Receive();
      if (!message) return;
      receiver_->OnMessage(*message);
    }
    if (receiver_ != nullptr) Watch(true);
  } catch (const Error& error) {
    Receiver* receiver = receiver_;
    Pause();
    if (receiver != nullptr) receiver->OnEnd(error.what());
  }
}

}  // namespace idlegate::handoff
