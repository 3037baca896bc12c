#include "server/worker/memory_budget.h"

#include <algorithm>
#include <utility>

namespace idlegate {

void MemoryBudget::Charge(Connection& connection, size_t bytes) {
  const bool held = connection.In(Connection::kMemoryHolders);
  if (!held && bytes == 0) return;
  const auto holder = holders_.try_emplace(connection.session.id(), Holder{&connection, 0}).first;
  const auto change = static_cast<int64_t>(bytes - std::exchange(holder->second.bytes, bytes));
  if (change == 0) return;
  bytes_ += change;
  account_.buffered += change;
  if (held && bytes != 0) return;
  connection.Set(Connection::kMemoryHolders, !held);
  account_.holders += held ? -1 : 1;
  if (held) holders_.erase(holder);
}

void MemoryBudget::Await(Connection& connection) {
  waiting_.Push(connection);
  overdraft_.Request(connection);
}

void MemoryBudget::WakeIfEased() {
  if (!congested()) queues_.WakeAll(waiting_);
}

std::vector<Connection*> MemoryBudget::LargeHolders() const {
  const auto average = static_cast<size_t>(std::max<int64_t>(account_.buffered - account_.kept, 0) /
                                           std::max<int64_t>(account_.holders, 1));
  std::vector<Holder> large;
  for (const auto& [id, holder] : holders_) {
    size_t bytes = holder.bytes;
    for (const auto& frame : holder.connection->SharedFrames()) bytes += frame->memory();
    if (bytes >= average || overdraft_.HeldBy(id)) large.push_back({holder.connection, bytes});
  }
  std::ranges::stable_sort(large, std::greater(), &Holder::bytes);
  std::vector<Connection*> connections(large.size());
  std::ranges::transform(large, connections.begin(), &Holder::connection);
  return connections;
}

}  // namespace idlegate
