// Runs up to a million relayed sessions through the real worker on simulated sockets, to show that
// the cost of each does not grow with their number. The times include the simulated kernel's.
#include <fmt/format.h>
#include <malloc.h>

#include <algorithm>
#include <chrono>
#include <random>

#include "tests/sim/rig.h"

namespace idlegate::sim {
namespace {

using namespace std::chrono_literals;

constexpr auto kSettings = R"(
listeners:
  - {listen: '127.0.0.1:7000', protocol: line, upstream: '127.0.0.1:9000',
     heartbeat: {ping: PING, pong: PONG}, timeouts: {heartbeat: 90s}}
)";
// Clients act evenly over this time, one millisecond's share at once.
constexpr size_t kPeriodMillis = 1000;

size_t HeapBytes() {
  const struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

template <typename Work>
double NanosEach(size_t count, Work work) {
  const auto start = std::chrono::steady_clock::now();
  work();
  return static_cast<double>((std::chrono::steady_clock::now() - start) / 1ns) /
         static_cast<double>(count);
}

void Measure(size_t count) {
  FakeNetwork network(1);
  auto rig = std::make_unique<Rig>(network, kSettings);
  rig->on_event = [](SessionEvent&) {};
  network.on_dial = [](FakeSocket& upstream, FakeSocket&) { upstream.connecting = false; };
  std::vector<FakeSocket*> clients(count);
  const auto each = [&](auto act) {
    for (size_t i = 0; i < count; ++i) {
      act(clients[i]);
      if ((i + 1) % (count / kPeriodMillis) == 0) rig->RunUntil(network.now + 1ms);
    }
  };

  const double open = NanosEach(count, [&] {
    each([&](FakeSocket*& client) { (client = &rig->Connect())->PeerWrite("hello\n"); });
  });
  rig->RunUntil(network.now + 20s);
  std::ranges::shuffle(clients, std::mt19937_64(count));
  const double beat =
      NanosEach(count, [&] { each([](FakeSocket* client) { client->PeerWrite("PING\n"); }); });
  const double reload = NanosEach(count, [&] {
    rig->Reload(kSettings);
    rig->Run();
  });
  size_t listed = 0;
  const double list = NanosEach(count, [&] {
    for (SessionId after = 0, last = 1; std::exchange(last, after) != after;) {
      bool answered = false;
      commands::List(rig->worker(0), {.after = after, .limit = 999}, [&](const auto& page) {
        answered = true;
        listed += page.size();
        if (!page.empty()) after = page.back().id;
      });
      while (!answered) rig->worker(0).loop().Turn();
    }
  });
  const size_t heap_full = HeapBytes();
  const double reap = NanosEach(count, [&] { rig->RunUntil(network.now + 100s); });
  rig->ExpectNothingLeft();
  Expect(listed == count && rig->Stats().heartbeats_out.value() == std::ssize(clients) &&
             rig->Stats().closes[0].value() == std::ssize(clients),
         "not every session was listed, answered and reaped");
  const size_t with_sockets = HeapBytes();
  fmt::print("| {} | {:.0f} | {:.0f} | {:.0f} | {:.0f} | {:.0f} | {} |\n", count, open, beat,
             reload, list, reap, (heap_full - std::min(heap_full, with_sockets)) / count);
}

}  // namespace
}  // namespace idlegate::sim

int main() try {
  fmt::print(
      "| Sessions | Open, ns | Heartbeat, ns | Reload, ns | List, ns | Reap, ns | Bytes freed by "
      "each close |\n|---:|---:|---:|---:|---:|---:|---:|\n");
  for (const size_t count : {10'000, 100'000, 1'000'000}) idlegate::sim::Measure(count);
} catch (const std::exception& failure) {
  std::fputs(failure.what(), stderr);
  return 1;
}
