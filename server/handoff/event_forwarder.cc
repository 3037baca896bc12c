#include "server/handoff/event_forwarder.h"

#include <spdlog/spdlog.h>

#include <utility>

namespace idlegate::handoff {
namespace {

// Past this, senders of messages pause. The other events are bounded by the sessions left.
constexpr size_t kMaxEventBacklog = size_t{4} << 20;

}  // namespace

EventForwarder::EventForwarder(std::shared_ptr<MessageChannel> channel,
                               std::function<void(Duration)> drain)
    : channel_(std::move(channel)), drain_(std::move(drain)) {
  channel_->Resume(*this);
}

void EventForwarder::Flush(std::function<void()> done) {
  flushed_ = std::move(done);
  if (lost_ || channel_->backlog() == 0) OnFlushed();
}

void EventForwarder::Publish(std::vector<SessionEvent>& events) {
  try {
    if (!lost_) channel_->Send(Events{std::move(events)});
  } catch (const Error& error) {
    spdlog::error("lost a batch of events for the new process: {}", error.what());
  }
  events.clear();
  UpdateRoom();
}

void EventForwarder::OnMessage(Message& message) {
  if (const auto* drain = std::get_if<DrainOrder>(&message)) drain_(drain->over);
  if (const auto* sinks = std::get_if<SinksFull>(&message)) sinks_ = *sinks;
  UpdateRoom();
}

void EventForwarder::OnEnd(const std::string& cause) {
  spdlog::warn("lost the new process: {}", cause);
  lost_ = true;
  OnFlushed();
}

void EventForwarder::OnFlushed() {
  UpdateRoom();
  if (flushed_) std::exchange(flushed_, nullptr)();
}

// Once nobody takes messages, reading more of them would only lose them.
void EventForwarder::UpdateRoom() {
  messages_full_ = lost_ || sinks_.full || channel_->backlog() > kMaxEventBacklog;
  last_messages_full_ = lost_ || sinks_.full_for_last || channel_->backlog() > 2 * kMaxEventBacklog;
}

}  // namespace idlegate::handoff
