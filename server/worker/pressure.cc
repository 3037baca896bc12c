#include "server/worker/pressure.h"

#include <algorithm>

#include "server/worker/pump.h"

namespace idlegate {
namespace {

constexpr Duration kPollEvery = std::chrono::milliseconds(2);
constexpr Duration kCapCheckEvery = std::chrono::milliseconds(500);
// A slow reader's progress is sampled once a second, and must not be missed.
constexpr int kChecksBeforeShedding = 4;
constexpr int64_t kWorthReturning = int64_t{256} << 10;
constexpr Duration kOfferDelay = std::chrono::seconds(1);

}  // namespace

void Pressure::Attend() {
  Timer& timer = context_.loop->timer();
  const TimePoint now = context_.loop->turn_started();
  if (!polling_ && !(context_.awaiting_sinks.empty() && context_.awaiting_memory.empty())) {
    polling_ = true;
    timer.AddTimeout(now + kPollEvery, [this] { Poll(); });
  }
  if (!checking_cap_ && context_.buffered != 0 && context_.commons.congested()) {
    checking_cap_ = true;
    timer.AddTimeout(now + kCapCheckEvery, [this] { CheckCap(); });
  }
  OfferFreedMemory();
}

void Pressure::Poll() {
  polling_ = false;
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
  checking_cap_ = false;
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

// The allocator keeps freed pages that lie between live ones, unless it is asked.
void Pressure::OfferFreedMemory() {
  constexpr auto kBytesEach = static_cast<int64_t>(sizeof(Connection));
  const int64_t bytes =
      context_.buffered + static_cast<int64_t>(context_.table.size()) * kBytesEach;
  peak_bytes_ = std::max(peak_bytes_, bytes);
  const bool all_gone = context_.table.size() == 0 && peak_bytes_ >= kWorthReturning / 8;
  if (!all_gone && (bytes > peak_bytes_ / 2 || peak_bytes_ - bytes < kWorthReturning)) return;
  peak_bytes_ = bytes;
  if (!std::exchange(offering_, true)) {
    context_.loop->timer().AddTimeout(context_.loop->turn_started() + kOfferDelay, [this] {
      offering_ = false;
      context_.commons.memory_freed();
    });
  }
}

}  // namespace idlegate
