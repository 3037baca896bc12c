#include "server/worker/pressure.h"

#include <algorithm>

#include "server/worker/heap.h"
#include "server/worker/pump.h"

namespace idlegate {
namespace {

constexpr Duration kPollEvery = std::chrono::milliseconds(2);
constexpr Duration kCapCheckEvery = std::chrono::milliseconds(500);
// A slow reader's progress is sampled once a second, and must not be missed.
constexpr int kChecksBeforeShedding = 4;
constexpr int64_t kWorthReturning = int64_t{64} << 10;
constexpr Duration kCalm = std::chrono::milliseconds(200);
constexpr Duration kLongestSettling = std::chrono::seconds(10);

}  // namespace

void Pressure::Attend() {
  if (!poll_.armed() && !(context_.awaiting_sinks.empty() && context_.awaiting_memory.empty())) {
    poll_.SetIn(kPollEvery);
  }
  if (!cap_check_.armed() && context_.buffered != 0 && context_.commons.congested()) {
    cap_check_.SetIn(kCapCheckEvery);
  }
  WatchMemory();
}

void Pressure::Poll() {
  if (!context_.commons.observer.MessagesFull()) Unpark(context_.awaiting_sinks);
  if (!context_.commons.congested()) Unpark(context_.awaiting_memory);
}

void Pressure::Unpark(std::vector<ConnectionRef>& parked) {
  for (const ConnectionRef ref : std::exchange(parked, {})) {
    if (Connection* connection = context_.table.Find(ref)) {
      connection->parked = false;
      Pump::Enqueue(context_, *connection);
    }
  }
}

void Pressure::CheckCap() {
  const uint64_t progress = context_.commons.buffer_progress;
  const bool stuck = std::exchange(progress_seen_, progress) == progress &&
                     context_.commons.congested() && context_.buffered != 0;
  checks_without_progress_ = stuck ? checks_without_progress_ + 1 : 0;
  context_.gauges().largest_holding = 0;
  // The check before tells the other workers how large this one's largest is.
  if (checks_without_progress_ >= kChecksBeforeShedding - 1) ShedLargest();
}

void Pressure::ShedLargest() {
  std::vector<std::pair<size_t, Connection*>> holders;
  context_.table.ForEach(0, [&](Connection& connection) {
    if (connection.wire && connection.wire->charged != 0) {
      holders.emplace_back(connection.wire->charged, &connection);
    }
    return true;
  });
  std::ranges::stable_sort(holders, std::greater(), &std::pair<size_t, Connection*>::first);
  for (const auto& [holding, connection] : holders) {
    if (!context_.commons.congested()) break;
    context_.gauges().largest_holding = holding;
    const bool largest = std::ranges::all_of(
        context_.commons.gauges,
        [mine = holding](const Commons::Gauges& other) { return other.largest_holding <= mine; });
    if (!largest || checks_without_progress_ < kChecksBeforeShedding) return;
    Pump pump(context_, *connection);
    pump.machine().Close({CloseReason::kOverloaded});
    pump.machine().Abandon();
    pump.Run();
  }
  context_.gauges().largest_holding = 0;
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
