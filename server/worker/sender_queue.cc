#include "server/worker/sender_queue.h"

#include <algorithm>
#include <utility>

namespace idlegate {
namespace {

constexpr size_t kSendersPerTurn = 64;
// Of memory, so a hundred short messages or one long one.
constexpr int64_t kAllowance = int64_t{16} << 10;
// Workers do not hand each turn to one another. One stops only for a sender of another that has
// waited twice as long as its own, and this much more.
constexpr Duration kLongestLead = std::chrono::milliseconds(10);

}  // namespace

bool SenderQueue::MayPublish(SessionId id, bool last_messages) const {
  if (last_messages) return !shared_.observer.LastMessagesFull();
  if (shared_.observer.MessagesFull()) return false;
  return !contended() || (sending_ == id && allowance_ > 0);
}

void SenderQueue::Await(Connection& connection, bool last_messages) {
  if (last_messages) return last_senders_.Push(connection);
  // Those that have gone would otherwise pile up through a long outage.
  if (senders_.size() > 2 * table_.size() + kSendersPerTurn) senders_.DropFreed();
  senders_.Push(connection, kernel_.Now());
  ShowToOtherWorkers();
}

bool SenderQueue::Serve(const std::function<void(Connection&)>& run) {
  for (size_t left = kSendersPerTurn; left != 0; --left) {
    if (senders_.empty()) return false;
    Connection* next = senders_.Front();
    const bool waits = next != nullptr && next->session.lifecycle().client().awaits_room();
    if (waits && (shared_.observer.MessagesFull() || OthersHaveWaitedLonger())) return false;
    senders_.Pop();
    ShowToOtherWorkers();
    if (!waits) continue;
    sending_ = next->session.id();
    allowance_ = kAllowance;
    run(*next);
    sending_ = 0;
  }
  return true;
}

void SenderQueue::WakeLastSenders(RunQueues& queues) {
  if (!shared_.observer.LastMessagesFull()) queues.WakeAll(last_senders_);
}

bool SenderQueue::OthersHaveWaitedLonger() const {
  const TimePoint since = senders_.front_since();
  const Duration lead = kernel_.Now() - since + kLongestLead;
  return std::ranges::any_of(shared_.loads, [&](const WorkerLoad& worker) {
    return worker.senders_wait_since.load() < since - lead;
  });
}

void SenderQueue::ShowToOtherWorkers() {
  const size_t size = senders_.size();
  shared_.waiting_senders += static_cast<int64_t>(size - std::exchange(shown_, size));
  load_.senders_wait_since = size == 0 ? kNever : senders_.front_since();
}

}  // namespace idlegate
