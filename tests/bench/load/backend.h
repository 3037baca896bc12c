// The upstream behind whatever is being measured: it answers each request of the script.
#pragma once

#include <memory>
#include <vector>

#include "tests/bench/load/link.h"
#include "tests/bench/load/script.h"

namespace idlegate::bench {

class Backend final : public Watcher {
 public:
  // Listens on a free loopback port.
  Backend(Poller& poller, const Script& script);
  ~Backend() override;

  // From now on, messages are counted and not answered.
  void StopAnswering() { answers_ = false; }
  // From now on, a connection that its peer ends stays open here: closing takes time.
  void StopClosing() { closes_ = false; }

  [[nodiscard]] uint16_t port() const { return port_; }
  [[nodiscard]] size_t messages() const { return messages_; }
  [[nodiscard]] size_t open() const { return open_; }
  [[nodiscard]] Clock::time_point last_end() const { return last_end_; }

 private:
  class Connection;

  void OnReady(uint32_t events) override;

  Poller& poller_;
  const Script& script_;
  UniqueFd listener_;
  uint16_t port_ = 0;
  std::vector<std::unique_ptr<Connection>> connections_;
  bool answers_ = true;
  bool closes_ = true;
  size_t messages_ = 0;
  size_t open_ = 0;
  Clock::time_point last_end_;
};

}  // namespace idlegate::bench
