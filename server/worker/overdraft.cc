#include "server/worker/overdraft.h"

#include <algorithm>

#include "server/worker/pump.h"

namespace idlegate {
namespace {

constexpr Duration kLongestOverdraft = std::chrono::seconds(10);
constexpr Duration kLongestTurn = std::chrono::milliseconds(100);

bool HoldsOutput(Context& context, Connection& connection) {
  const ConnectionHost host(context, connection);
  return host.Buffered(Side::kClient) + host.Buffered(Side::kUpstream) != 0;
}

}  // namespace

bool Overdraft::Wanted(const Connection& connection) {
  const Session& session = connection.session;
  return session.unheard_since() != kNever && !session.awaits_room &&
         back_pressure::Assembling(session) && connection.wire &&
         connection.wire->shared_unsent.empty() &&
         std::ranges::all_of(connection.wire->unsent, &ByteQueue::empty);
}

void Overdraft::Attend() {
  Commons& commons = context_.commons;
  if (context_.overdrawing != 0) {
    if (Keeps()) return;
    context_.overdrawing = 0;
    ticket_.reset();
    ++commons.serving_ticket;
  }
  if (!busy()) return;
  if (!ticket_) ticket_ = commons.next_ticket++;
  if (commons.serving_ticket != *ticket_ || GrantToNext()) return;
  ticket_.reset();
  ++commons.serving_ticket;
}

bool Overdraft::Keeps() {
  Connection* owner = context_.table.Find(owner_);
  if (owner == nullptr || !context_.commons.congested()) return false;
  const size_t held = owner->session.unfinished_bytes();
  // An echo turns the message into output, which frees nothing yet.
  if (held < most_held_ && !HoldsOutput(context_, *owner)) return false;
  most_held_ = std::max(most_held_, held);
  const bool others_wait =
      !context_.awaiting_overdraft.empty() || context_.commons.next_ticket != *ticket_ + 1;
  // A stall of the gateway uses up next to none of the time.
  const TimePoint now = context_.loop->turn_started();
  used_ += std::min<Duration>(now - std::exchange(looked_at_, now), kLongestTurn);
  if (!others_wait || used_ < kLongestOverdraft) return true;
  Pump(context_, *owner).CloseAsOverloaded("its message kept others waiting at max_buffered");
  return false;
}

bool Overdraft::GrantToNext() {
  for (auto& queue = context_.awaiting_overdraft; !queue.empty();) {
    owner_ = queue.front();
    queue.pop_front();
    Connection* next = context_.table.Find(owner_);
    if (next == nullptr || !next->wire) continue;
    next->wire->awaits_overdraft = false;
    if (!context_.commons.congested() || !Wanted(*next)) continue;
    context_.overdrawing = next->session.id;
    most_held_ = next->session.unfinished_bytes();
    looked_at_ = context_.loop->turn_started();
    used_ = {};
    Pump::Enqueue(context_, *next);
    return true;
  }
  return false;
}

}  // namespace idlegate
