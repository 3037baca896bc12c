// Connections that wait for a turn. One may be freed while it waits.
#pragma once

#include <deque>

#include "server/worker/connection_table.h"
#include "server/worker/shared_state.h"

namespace idlegate {

// A connection is at most once in all the queues that share a Membership.
class ConnectionQueue {
 public:
  ConnectionQueue(ConnectionTable& table, Connection::Membership membership)
      : table_(table), membership_(membership) {}

  [[nodiscard]] size_t size() const { return entries_.size(); }
  [[nodiscard]] bool empty() const { return entries_.empty(); }

  void Push(Connection& connection, TimePoint since = {}) {
    if (Join(connection)) entries_.push_back({table_.RefOf(connection), since});
  }
  void PushFront(Connection& connection) {
    if (Join(connection)) entries_.push_front({table_.RefOf(connection)});
  }

  // These three need a queue that is not empty. A connection that has been freed is null.
  [[nodiscard]] Connection* Front() const { return table_.Find(entries_.front().ref); }
  [[nodiscard]] TimePoint front_since() const { return entries_.front().since; }
  Connection* Pop() {
    Connection* connection = Front();
    entries_.pop_front();
    if (connection != nullptr) connection->Set(membership_, false);
    return connection;
  }

  void DropFreed() {
    std::erase_if(entries_, [this](const Entry& entry) { return !table_.Find(entry.ref); });
  }

 private:
  struct Entry {
    ConnectionRef ref;
    TimePoint since;
  };

  bool Join(Connection& connection) {
    if (connection.In(membership_)) return false;
    connection.Set(membership_, true);
    return true;
  }

  ConnectionTable& table_;
  Connection::Membership membership_;
  std::deque<Entry> entries_;
};

// The connections that have work left, for which no epoll event will come.
struct RunQueues {
  RunQueues(ConnectionTable& table, const MemoryAccount& its_memory)
      : memory(its_memory),
        ready(table, Connection::kReady),
        leaving(table, Connection::kReady),
        handshakes(table, Connection::kHandshakes) {}

  void Wake(Connection& connection) {
    const bool leaves = connection.transport.socket(Side::kClient).hung_up() &&
                        memory.congested() && connection.session.assembling();
    leaves ? leaving.PushFront(connection) : ready.Push(connection);
  }
  void WakeAll(ConnectionQueue& waiting) {
    while (!waiting.empty()) {
      if (Connection* connection = waiting.Pop()) Wake(*connection);
    }
  }
  [[nodiscard]] bool empty() const {
    return ready.empty() && leaving.empty() && handshakes.empty();
  }

  const MemoryAccount& memory;
  ConnectionQueue ready;
  // Clients that are read past `max_buffered` because they have hung up. The newest goes first, so
  // that one is freed before the next grows.
  ConnectionQueue leaving;
  ConnectionQueue handshakes;  // Their next read may cost a TLS handshake.
};

}  // namespace idlegate
