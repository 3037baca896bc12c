// The workers' counters. One thread writes each; any may read it.
#pragma once

#include <array>
#include <atomic>
#include <cstdint>
#include <string_view>

#include "config/timeouts.h"
#include "server/protocol/close_reason.h"

namespace idlegate {

class Counter {
 public:
  Counter() = default;
  Counter(const Counter& other) : value_(other.value()) {}

  // With a single writer this needs no locked instruction.
  void Add(int64_t amount = 1) { value_.store(value() + amount, std::memory_order_relaxed); }
  [[nodiscard]] int64_t value() const { return value_.load(std::memory_order_relaxed); }

 private:
  std::atomic<int64_t> value_{0};
};

struct Histogram {
  // Upper bounds. The last of `buckets` takes what is above them; none is cumulative.
  static constexpr auto kBoundsMicros = std::to_array<int64_t>(
      {100, 250, 500, 1'000, 2'000, 5'000, 10'000, 25'000, 100'000, 250'000, 1'000'000, 5'000'000});

  void Record(Duration value);
  void Add(const Histogram& other);

  std::array<Counter, kBoundsMicros.size() + 1> buckets;
  Counter sum_micros;
};

// Why a connection was turned away.
enum class Refusal : uint8_t {
  kConnections,
  kPerAddress,
  kAcceptRate,
  kAddress,
  kUntrustedProxy,
  kDescriptors,
  kReserve,
  kLogFull,
};

inline constexpr auto kRefusalNames = std::to_array<std::string_view>(
    {"connections", "per_address", "accept_rate", "address", "untrusted_proxy", "descriptors",
     "descriptor_reserve", "event_log_full"});

struct ListenerStats {
  void Add(const ListenerStats& other);

  Counter sessions;                   // Open now.
  Counter held;                       // Of those, the ones that wait for another upstream.
  std::array<Counter, 2> reconnects;  // By whether they were clean.
  Counter accepted;
  Counter probes;
  Counter requests;  // Plain HTTP ones, which were passed to an upstream.
  std::array<Counter, kCloseReasonNames.size()> closes;
  std::array<Counter, kCloseReasonNames.size()> failed_handshakes;
  std::array<Counter, kRefusalNames.size()> refusals;
  Counter bytes_in;
  Counter bytes_out;
  Counter heartbeats_in;
  Counter heartbeats_out;
  Counter heartbeats_dropped;  // Answers that found too many waiting behind a frame.
  Counter pauses;              // Times that reading stopped for back-pressure.
  Histogram round_trip;
  Histogram reap_lateness;
};

}  // namespace idlegate
