#include "server/worker/redial_queue.h"

#include <algorithm>

namespace idlegate {

void RedialQueue::Add(const std::shared_ptr<UpstreamPool>& pool, SessionId session, bool urgent) {
  Waiting& waiting = pools_[pool];
  (urgent ? waiting.urgent : waiting.idle).push_back(session);
  due_ = TimePoint::min();
}

Connection* RedialQueue::Front(std::deque<SessionId>& sessions) {
  for (; !sessions.empty(); sessions.pop_front()) {
    Connection* connection = table_.Find(sessions.front());
    if (connection != nullptr && connection->session.awaits_turn()) return connection;
  }
  return nullptr;
}

Connection* RedialQueue::Next(TimePoint now) {
  // Nothing tells a worker when a backend is back.
  constexpr Duration kPoll = std::chrono::milliseconds(20);
  due_ = kNever;
  for (auto entry = pools_.begin(); entry != pools_.end();) {
    auto& [pool, waiting] = *entry;
    Connection* urgent = Front(waiting.urgent);
    Connection* first = urgent != nullptr ? urgent : Front(waiting.idle);
    if (first == nullptr) {
      entry = pools_.erase(entry);
      continue;
    }
    const TimePoint turn = pool->TakeRedialTurn(now, urgent != nullptr);
    due_ = std::min({due_, turn, now + kPoll});
    if (turn == now) return first;
    ++entry;
  }
  return nullptr;
}

}  // namespace idlegate
