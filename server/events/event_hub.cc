#include "server/events/event_hub.h"

#include "server/events/pipeline.h"

namespace idlegate {

EventHub::EventHub(EventLoop& loop, const Config& config, int out_fd)
    : pipeline_(std::make_unique<Pipeline>(loop, config, out_fd)) {}

EventHub::~EventHub() = default;

void EventHub::Start(SessionDirectory& sessions) { pipeline_->Start(sessions); }

void EventHub::Flush(TimePoint deadline, std::function<void()> done) {
  pipeline_->Flush(deadline, std::move(done));
}

const std::string& EventHub::node() const { return pipeline_->format().node(); }

const std::string& EventHub::boot() const { return pipeline_->format().boot(); }

std::string EventHub::FormatSessionId(SessionId id) const {
  return pipeline_->format().FormatSessionId(id);
}

std::optional<SessionId> EventHub::ParseSessionId(std::string_view text) const {
  return pipeline_->format().ParseSessionId(text);
}

uint64_t EventHub::last_seq() const { return pipeline_->journal().last_seq(); }

std::vector<EventPtr> EventHub::ReadHistory(uint64_t after, size_t max_bytes) const {
  return pipeline_->journal().history().Read(after, max_bytes);
}

void EventHub::Follow(std::function<void()> on_events) { pipeline_->Follow(std::move(on_events)); }

PresenceDirectory& EventHub::presence() { return pipeline_->directory(); }

EventStats EventHub::Stats() const { return pipeline_->Stats(); }

std::string EventHub::ExportHistory() { return pipeline_->ExportHistory(); }

void EventHub::Freeze(std::function<void()> done) { pipeline_->Freeze(std::move(done)); }

std::string EventHub::Export() { return pipeline_->Export(); }

void EventHub::Resume() { pipeline_->Resume(); }

void EventHub::Retire(Observer& successor) { pipeline_->Retire(successor); }

void EventHub::ImportHistory(std::string_view history) { pipeline_->ImportHistory(history); }

void EventHub::Import(std::string_view state) { pipeline_->Import(state); }

void EventHub::Publish(std::vector<SessionEvent>& events) { pipeline_->inbox().Push(events); }

bool EventHub::MessagesFull() const { return pipeline_->MessagesFull(); }

bool EventHub::Backlogged() const { return pipeline_->inbox().size() >= Inbox::kBacklog; }

void EventHub::Authorize(AuthRequest request, std::function<void(AuthAnswer)> done) {
  pipeline_->loop().Post([this, request = std::move(request), done = std::move(done)]() mutable {
    pipeline_->Authorize(request, std::move(done));
  });
}

void EventHub::Claim(SessionId session, Identity identity, std::function<void(bool)> done) {
  pipeline_->loop().Post(
      [this, session, identity = std::move(identity), done = std::move(done)]() mutable {
        pipeline_->Claim(session, identity, std::move(done));
      });
}

}  // namespace idlegate
