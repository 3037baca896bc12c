#include "server/handoff/successor.h"

#include <spdlog/spdlog.h>

#include <utility>

namespace idlegate::handoff {
namespace {

// Past this, senders of messages pause. The other events are bounded by the sessions left.
constexpr size_t kMaxEventBacklog = size_t{4} << 20;

}  // namespace

Successor::Successor(EventLoop& loop, const std::shared_ptr<MessageChannel>& channel,
                     SessionDirectory& local, Hooks hooks)
    : channel_(channel), remote_(loop, channel, local), hooks_(std::move(hooks)) {
  channel_->Resume(*this);
}

Successor::~Successor() { channel_->Pause(); }

void Successor::Flush(std::function<void()> done) {
  flushed_ = std::move(done);
  if (lost_ || channel_->backlog() == 0) OnFlushed();
}

void Successor::Publish(std::vector<SessionEvent>& events) {
  try {
    if (!lost_) channel_->Send(Events{std::move(events)});
  } catch (const Error& error) {
    spdlog::error("lost a batch of events for the new process: {}", error.what());
  }
  events.clear();
  UpdateMessagesFull();
}

void Successor::Authorize(AuthRequest, std::function<void(AuthAnswer)> done) { done({}); }

void Successor::Claim(SessionId session, Identity identity, std::function<void(bool)> done) {
  if (lost_) return done(false);
  claims_[session] = std::move(done);
  channel_->Send(ClaimCall{session, std::move(identity)});
}

void Successor::OnMessage(Message& message) {
  if (const auto* answer = std::get_if<ClaimAnswer>(&message)) {
    if (const auto claim = claims_.extract(answer->session)) claim.mapped()(answer->granted);
  } else if (const auto* sinks = std::get_if<SinksFull>(&message)) {
    sinks_full_ = sinks->full;
    UpdateMessagesFull();
  } else if (const auto* drain = std::get_if<DrainOrder>(&message)) {
    hooks_.drain(drain->over);
  } else {
    remote_.Handle(message);
  }
}

void Successor::OnEnd(const std::string& cause) {
  spdlog::warn("lost the new process: {}", cause);
  lost_ = true;
  for (const auto& [session, done] : std::exchange(claims_, {})) done(false);
  OnFlushed();
  hooks_.lost();
}

void Successor::OnFlushed() {
  UpdateMessagesFull();
  if (flushed_) std::exchange(flushed_, nullptr)();
}

// Once nobody takes messages, reading more of them would only lose them.
void Successor::UpdateMessagesFull() {
  messages_full_ = lost_ || sinks_full_ || channel_->backlog() > kMaxEventBacklog;
}

}  // namespace idlegate::handoff
