#include "server/routing/stats.h"

#include <algorithm>

namespace idlegate {
namespace {

template <size_t kSize>
void AddEach(std::array<Counter, kSize>& sum, const std::array<Counter, kSize>& other) {
  for (size_t i = 0; i < kSize; ++i) sum[i].Add(other[i].value());
}

}  // namespace

void Histogram::Record(Duration value) {
  const int64_t micros = value / std::chrono::microseconds(1);
  buckets[std::ranges::lower_bound(kBoundsMicros, micros) - kBoundsMicros.begin()].Add();
  sum_micros.Add(micros);
}

void Histogram::Add(const Histogram& other) {
  AddEach(buckets, other.buckets);
  sum_micros.Add(other.sum_micros.value());
}

void ListenerStats::Add(const ListenerStats& other) {
  using Self = ListenerStats;
  for (const auto counter :
       {&Self::sessions, &Self::held, &Self::accepted, &Self::probes, &Self::requests,
        &Self::bytes_in, &Self::bytes_out, &Self::heartbeats_in, &Self::heartbeats_out,
        &Self::heartbeats_dropped, &Self::pauses}) {
    (this->*counter).Add((other.*counter).value());
  }
  AddEach(reconnects, other.reconnects);
  AddEach(closes, other.closes);
  AddEach(failed_handshakes, other.failed_handshakes);
  AddEach(refusals, other.refusals);
  round_trip.Add(other.round_trip);
  reap_lateness.Add(other.reap_lateness);
}

}  // namespace idlegate
