#include "server/worker/pressure.h"

#include <algorithm>

#include "server/worker/heap.h"
#include "server/worker/pump.h"

namespace idlegate {
namespace {

constexpr Duration kPollEvery = std::chrono::milliseconds(2);
constexpr Duration kCapCheckEvery = std::chrono::milliseconds(500);
constexpr int64_t kWorthReturning = int64_t{64} << 10;
constexpr Duration kCalm = std::chrono::milliseconds(200);
constexpr Duration kLongestSettling = std::chrono::seconds(10);

void Wake(Context& context, std::vector<ConnectionRef>& parked, void (*unmark)(Connection&)) {
  for (const ConnectionRef ref : std::exchange(parked, {})) {
    if (Connection* connection = context.table.Find(ref)) {
      unmark(*connection);
      Pump::Enqueue(context, *connection);
    }
  }
}

}  // namespace

void Pressure::Attend() {
  overdraft_.Attend();
  const bool waiting = !context_.senders.empty() || !context_.last_senders.empty() ||
                       !context_.awaiting_memory.empty() || overdraft_.busy();
  if (waiting && !poll_.armed()) poll_.SetIn(kPollEvery);
  if (!cap_check_.armed() && context_.buffered != 0 && context_.commons.congested()) {
    cap_check_.SetIn(kCapCheckEvery);
  }
  WatchMemory();
}

void Pressure::Poll() {
  if (!context_.commons.observer.LastMessagesFull()) {
    Wake(context_, context_.last_senders,
         [](Connection& one) { one.wire->in_last_senders = false; });
  }
  if (!context_.commons.congested()) {
    Wake(context_, context_.awaiting_memory,
         [](Connection& one) { one.wire->awaits_memory = false; });
  }
}

// Closing one that holds less than the average would harm a client and free little.
void Pressure::ShedStuck() {
  const Commons& commons = context_.commons;
  if (!commons.congested()) return;
  const auto average =
      static_cast<size_t>(commons.buffered / std::max<int64_t>(commons.holders, 1));
  std::vector<std::pair<size_t, Connection*>> stuck;
  context_.table.ForEach(0, [&](Connection& connection) {
    const size_t holding =
        connection.wire ? connection.wire->charged + connection.SharedMemory() : 0;
    if (holding == 0 || (holding < average && connection.session.id != context_.overdrawing)) {
      return true;
    }
    Pump pump(context_, connection);
    if (pump.machine().now() >= pump.machine().StuckAt()) stuck.emplace_back(holding, &connection);
    return true;
  });
  std::ranges::stable_sort(stuck, std::greater(), &std::pair<size_t, Connection*>::first);
  for (const auto& [holding, connection] : stuck) {
    if (commons.congested()) Pump(context_, *connection).CloseIfStuck();
  }
}

int64_t Pressure::BytesInUse() const {
  return context_.buffered + static_cast<int64_t>(context_.table.allocated_bytes());
}

// A rush of arrivals, closes or buffers leaves free pages between live ones, which the allocator
// keeps unless it is asked. It is asked once the rush is over.
void Pressure::WatchMemory() {
  const int64_t bytes = BytesInUse();
  least_bytes_ = std::min(least_bytes_, bytes);
  most_bytes_ = std::max(most_bytes_, bytes);
  const int64_t swing = most_bytes_ - least_bytes_;
  if (calm_check_.armed() || swing < std::max(kWorthReturning, most_bytes_ / 4)) return;
  settle_by_ = context_.loop->turn_started() + kLongestSettling;
  AwaitCalm();
}

void Pressure::AwaitCalm() {
  least_bytes_ = most_bytes_ = BytesInUse();
  calm_check_.SetIn(kCalm);
}

void Pressure::CheckCalm() {
  const bool calm = most_bytes_ - least_bytes_ < kWorthReturning / 8;
  if (!calm && context_.loop->turn_started() < settle_by_) return AwaitCalm();
  for (Batch& batch : context_.workspace) batch.Free();
  std::string().swap(context_.plain);
  std::string().swap(context_.cipher);
  heap::ShortenOwn();
  context_.commons.memory_freed();
}

}  // namespace idlegate
