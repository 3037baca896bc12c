#include "server/worker/sender_queue.h"

#include <algorithm>

#include "server/worker/pump.h"

namespace idlegate::sender_queue {
namespace {

constexpr size_t kSendersPerTurn = 64;
// Of memory, so a hundred short messages or one long one.
constexpr int64_t kAllowance = int64_t{16} << 10;
// Workers do not hand each turn to one another. One stops only for a sender of another that has
// waited twice as long as its own, and this much more.
constexpr Duration kLongestLead = std::chrono::milliseconds(10);

void ShowLongestWait(Context& context) {
  context.gauges().senders_wait_since =
      context.senders.empty() ? kNever : context.senders.front().since;
}

bool OthersHaveWaitedLonger(const Context& context) {
  const TimePoint since = context.senders.front().since;
  const Duration lead = context.kernel.Now() - since + kLongestLead;
  return std::ranges::any_of(context.commons.gauges, [&](const Commons::Gauges& worker) {
    return worker.senders_wait_since.load() < since - lead;
  });
}

}  // namespace

void Join(Context& context, Connection& connection) {
  if (connection.in_senders) return;
  connection.in_senders = true;
  // Those that have gone would otherwise pile up through a long outage.
  if (context.senders.size() > 2 * context.table.size() + kSendersPerTurn) {
    context.commons.waiting_senders -= static_cast<int64_t>(std::erase_if(
        context.senders, [&](const auto& sender) { return !context.table.Find(sender.ref); }));
  }
  context.senders.push_back({context.table.RefOf(connection), context.kernel.Now()});
  ++context.commons.waiting_senders;
  ShowLongestWait(context);
}

bool Serve(Context& context) {
  for (size_t left = kSendersPerTurn; left != 0; --left) {
    if (context.senders.empty()) return false;
    Connection* connection = context.table.Find(context.senders.front().ref);
    const bool waits = connection != nullptr && connection->session.awaits_room;
    if (waits && (context.commons.observer.MessagesFull() || OthersHaveWaitedLonger(context)))
      return false;
    context.senders.pop_front();
    --context.commons.waiting_senders;
    ShowLongestWait(context);
    if (connection == nullptr) continue;
    connection->in_senders = false;
    if (!waits) continue;
    context.sending = connection->session.id;
    context.sending_allowance = kAllowance;
    Pump(context, *connection).Run();
    context.sending = 0;
  }
  return true;
}

}  // namespace idlegate::sender_queue
