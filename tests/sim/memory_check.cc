#include "tests/sim/memory_check.h"

#include <algorithm>

namespace idlegate::sim {
namespace {

// For each direction: the high-water mark, one read, the TLS record that it completes, and
// overhead.
constexpr int64_t kMostBufferedEach = int64_t{2} * (64 + 32 + 16 + 4) << 10;
// At `max_buffered` a session that holds nothing gets one small read of each side.
constexpr int64_t kPastCapEach = int64_t{2} * (16 + 4) << 10;
// The read that reaches the cap is a large one, and one message at a time is finished past it.
constexpr int64_t kPastCapInAll = kLargestMessage + (int64_t{64} << 10);
// The gateway looks for holders that are stuck twice a second.
constexpr Duration kLongestStandstill = kStuck + std::chrono::milliseconds(500) + 2 * kSlack;

// While a sender waits, some large message must move or its session must close.
void CheckTurns(const std::vector<const Record*>& records, TimePoint now) {
  const Circumstances& circumstances = records.front()->circumstances;
  TimePoint moved = std::max(
      {circumstances.at_cap.start(), circumstances.stalls.end(), circumstances.sinks_full.end()});
  if (now <= moved + kLongestStandstill) return;
  bool waiting = false;
  for (const Record* record : records) {
    if (!record->opened()) continue;
    moved = std::max({moved, record->opened_at, record->last_large_message_at});
    if (record->reason) {
      moved = std::max(moved, record->closed_at);
    } else if (record->Assembling()) {
      const Peer& client = record->client();
      moved = std::max({moved, client.socket.last_read, client.last_data_byte_at});
      waiting = waiting || !client.socket.input.empty();
    }
  }
  Expect(!waiting || now <= moved + kLongestStandstill, "senders are frozen at max_buffered");
}

}  // namespace

void CheckMemory(const std::vector<const Record*>& records, const SharedState& shared,
                 TimePoint now) {
  if (records.empty()) return;
  const Script& script = records.front()->script;
  const int64_t clients = std::ssize(records);
  Expect(!script.relayed || shared.memory.buffered <= kMostBufferedEach * clients,
         "buffers grew past their bound");
  // A finished message that is echoed is still held.
  Expect(!(script.relayed || script.publishes) ||
             shared.memory.buffered <= shared.memory.limit + kPastCapInAll + kPastCapEach * clients,
         "buffers grew far past max_buffered");
  if (script.publishes && records.front()->circumstances.at_cap.Hold(now)) CheckTurns(records, now);
}

}  // namespace idlegate::sim
