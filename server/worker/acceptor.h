// Takes new clients from the listening sockets, applies the limits, and finds each a worker.
#pragma once

#include <unordered_map>
#include <vector>

#include "server/net/alarm.h"
#include "server/worker/context.h"

namespace idlegate {

class Acceptor {
 public:
  explicit Acceptor(Context& context) : context_(context) {}

  // The listeners in force. Sessions of their earlier generations take the new timing.
  void Configure(const Listeners& listeners);
  void set_accepting(bool accepting);

  // Makes a connection of a client that has passed the limits and been counted for this worker.
  void Adopt(const Arrival& arrival);
  // Made if there is none, with the timing that is in force for its port.
  Binding& BindingFor(const std::shared_ptr<const Listener>& listener);
  // The settings in force for the port of this listener, if it still has any.
  [[nodiscard]] const ListenerConfig* LatestConfig(const Listener& listener) const;
  void DropUnusedBindings();
  // Has `limits.per_address` count a connection that was admitted without it.
  void CountAddress(Connection& connection) const;

 private:
  struct Door {
    Binding* binding = nullptr;
    int fd = -1;
    // A last accept that finds nothing is costly, so one is tried at first, and more in a rush.
    int batch = 1;
    uint64_t last_turn = 0;
  };

  void Watch(bool watch);
  void Serve(Door& door);
  void Admit(Binding& binding, int fd, const Address& address);
  [[nodiscard]] size_t ChooseWorker() const;
  void Rest(Binding& binding, const std::string& cause);

  Context& context_;
  std::unordered_map<const Port*, Door> doors_;
  Alarm rest_{*context_.loop, [this] { Watch(accepting_); }};
  bool accepting_ = true;
};

}  // namespace idlegate
