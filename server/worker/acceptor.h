// Takes new clients from the listening sockets, applies the limits, and finds each a worker.
#pragma once

#include <vector>

#include "server/net/alarm.h"
#include "server/worker/worker_parts.h"

namespace idlegate {

class Acceptor {
 public:
  explicit Acceptor(WorkerParts& worker) : worker_(worker) {}

  // The listeners in force. Sessions of their earlier generations take the new timing.
  void Configure(const Listeners& listeners);
  void set_accepting(bool accepting);
  // Makes a connection of a client that has passed the limits and been counted for this worker.
  void Adopt(const Arrival& arrival);
  void EndTurn() { ++turn_; }

 private:
  struct WatchedPort {
    Binding* binding = nullptr;
    int fd = -1;
    // An accept that finds nothing is costly, so a turn tries one, and more only in a rush.
    int batch = 1;
    uint64_t last_turn = 0;
  };

  void Watch(bool watch);
  void Accept(WatchedPort& port);
  void Admit(const Binding& binding, int fd, const Address& address);
  [[nodiscard]] size_t ChooseWorker() const;
  void Rest(const Binding& binding, const std::string& cause);

  WorkerParts& worker_;
  std::vector<WatchedPort> ports_;
  Alarm rest_{*worker_.loop, [this] { Watch(accepting_); }};
  LogLimiter log_;
  bool accepting_ = true;
  uint64_t turn_ = 2;  // So that `last_turn` 0 is never the turn before.
};

}  // namespace idlegate
