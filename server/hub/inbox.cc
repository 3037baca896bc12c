#include "server/hub/inbox.h"

#include <iterator>

namespace idlegate {
namespace {

constexpr size_t kMaxSpareEvents = 1024;

size_t MessageBytes(const std::vector<SessionEvent>& events) {
  size_t bytes = 0;
  for (const SessionEvent& event : events) {
    if (event.type == SessionEvent::Type::kMessage) bytes += sizeof event + event.payload.size();
  }
  return bytes;
}

}  // namespace

Inbox::Inbox(EventLoop& loop, std::function<void(std::vector<SessionEvent>&)> take)
    : loop_(loop), take_(std::move(take)), next_tick_(loop, [this] { Tick(); }) {}

void Inbox::Push(std::vector<SessionEvent>& events) {
  if (events.empty()) return;
  if (const size_t bytes = MessageBytes(events); bytes != 0) message_bytes_ += bytes;
  std::unique_lock lock(mutex_);
  waiting_.insert(waiting_.end(), std::make_move_iterator(events.begin()),
                  std::make_move_iterator(events.end()));
  const bool wake = !std::exchange(tick_due_, true);
  lock.unlock();
  events.clear();
  if (wake) loop_.Post([this] { Tick(); });
}

size_t Inbox::size() const {
  const std::lock_guard lock(mutex_);
  return waiting_.size();
}

void Inbox::Drain() {
  if (!open_) return;
  std::vector<SessionEvent> events = std::move(spare_);
  {
    const std::lock_guard lock(mutex_);
    events.swap(waiting_);
  }
  if (events.empty()) return;
  // Messages count here until the log has them, or senders would see room that is not there.
  const size_t bytes = MessageBytes(events);
  take_(events);
  message_bytes_ -= bytes;
  events.clear();
  if (events.capacity() <= kMaxSpareEvents) spare_ = std::move(events);
}

void Inbox::Open() {
  open_ = true;
  Tick();
}

void Inbox::Tick() {
  if (!open_) return;
  {
    const std::lock_guard lock(mutex_);
    tick_due_ = !waiting_.empty();
    if (!tick_due_) {
      // A lull, so the buffers of the burst are given back.
      waiting_.shrink_to_fit();
      spare_.shrink_to_fit();
      return;
    }
  }
  next_tick_.SetIn(message_bytes_ != 0 ? kGatherMessages : kGather);
  Drain();
}

}  // namespace idlegate
