#include "server/worker/overload_watch.h"

#include "server/worker/connection_driver.h"

namespace idlegate {
namespace {

constexpr Duration kPollEvery = std::chrono::milliseconds(2);
constexpr Duration kShedEvery = std::chrono::milliseconds(500);

}  // namespace

void OverloadWatch::EndTurn() {
  MemoryBudget& memory = worker_.memory;
  while (Connection* holder = memory.overdraft().Attend(worker_.loop->turn_started())) {
    ConnectionDriver(*holder).CloseAsOverloaded("its message kept others waiting at max_buffered");
  }
  if (!poll_.armed() && (memory.has_waiters() || worker_.senders.has_waiters())) {
    poll_.SetIn(kPollEvery);
  }
  if (!shed_.armed() && memory.bytes() != 0 && memory.congested()) shed_.SetIn(kShedEvery);
}

void OverloadWatch::Poll() {
  worker_.senders.WakeLastSenders(worker_.queues);
  worker_.memory.WakeIfEased();
}

// Closing one that holds less than the average would harm a client and free little.
void OverloadWatch::ShedStuck() {
  if (!worker_.memory.congested()) return;
  for (Connection* holder : worker_.memory.LargeHolders()) {
    if (worker_.memory.congested()) ConnectionDriver(*holder).CloseIfStuck();
  }
}

}  // namespace idlegate
