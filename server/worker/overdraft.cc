#include "server/worker/overdraft.h"

#include <algorithm>
#include <utility>

namespace idlegate {
namespace {

constexpr Duration kLongestOverdraft = std::chrono::seconds(10);
constexpr Duration kLongestTurn = std::chrono::milliseconds(100);

bool OnlyTheLimitStops(const Connection& connection) {
  const Session& session = connection.session;
  return session.liveness().waits().unread_since != kNever && session.assembling() &&
         !session.lifecycle().client().awaits_room() && !connection.HoldsOutput();
}

}  // namespace

void Overdraft::Request(Connection& connection) {
  if (OnlyTheLimitStops(connection)) waiting_.Push(connection);
}

Connection* Overdraft::Attend(TimePoint now) {
  if (holder_id_ != 0) {
    Connection* holder = table_.Find(holder_);
    if (holder != nullptr && StillNeeds(*holder)) return Overstays(now) ? holder : nullptr;
    holder_id_ = 0;
    PassTicketOn();
  }
  if (!busy()) return nullptr;
  if (!ticket_) ticket_ = account_.next_ticket++;
  if (account_.serving_ticket == *ticket_ && !GrantToNext(now)) PassTicketOn();
  return nullptr;
}

void Overdraft::PassTicketOn() {
  ticket_.reset();
  ++account_.serving_ticket;
}

bool Overdraft::StillNeeds(const Connection& holder) {
  const size_t held = holder.session.relay().unfinished_bytes();
  most_held_ = std::max(most_held_, held);
  // An echo turns the message into output, which frees nothing yet.
  return account_.congested() && (held == most_held_ || holder.HoldsOutput());
}

bool Overdraft::Overstays(TimePoint now) {
  // A stall of the gateway uses up next to none of the time.
  used_ += std::min<Duration>(now - std::exchange(counted_until_, now), kLongestTurn);
  const bool others_wait = !waiting_.empty() || account_.next_ticket != *ticket_ + 1;
  return others_wait && used_ >= kLongestOverdraft;
}

bool Overdraft::GrantToNext(TimePoint now) {
  while (!waiting_.empty()) {
    Connection* next = waiting_.Pop();
    if (next == nullptr || !account_.congested() || !OnlyTheLimitStops(*next)) continue;
    holder_ = table_.RefOf(*next);
    holder_id_ = next->session.id();
    most_held_ = next->session.relay().unfinished_bytes();
    counted_until_ = now;
    used_ = {};
    queues_.Wake(*next);
    return true;
  }
  return false;
}

}  // namespace idlegate
