// The kinds of load. Each throws unless all of its work was done, and done right.
#pragma once

#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include "tests/bench/load/backend.h"
#include "tests/bench/load/client.h"

namespace idlegate::bench {

// Times are in seconds.
using Results = std::map<std::string, double>;

struct Target {
  uint16_t port = 0;
  size_t addresses = 1;  // Clients take turns at this many addresses, from 127.0.0.1 upwards.
  bool tls = false;
  // Poll without sleeping while under load. The server then pays nothing for waking its clients,
  // as it would not across a network, and times are exact.
  bool spin = true;
};

class Generator {
 public:
  Generator(Poller& poller, const Script& script, Backend& backend, const Target& target);

  // Adds `count` clients, which stay.
  Results Connect(size_t count);
  // The same for a server that answers nothing, so without waiting for a welcome.
  Results ConnectUnanswered(size_t count);
  // Sends `count` requests at `rate` a second, over all clients in a shuffled order.
  Results Ask(const Exchange& exchange, size_t count, double rate);
  // Sends `count` messages at `rate` a second, and expects no reply.
  Results Tell(size_t count, double rate);
  // `count` clients arrive at `rate` a second; each is welcomed and leaves.
  Results Churn(size_t count, double rate);
  // Every client sends messages as fast as the backend gets them.
  Results Stream(Seconds duration);
  // The clients send their last heartbeats at `rate` a second, and wait to be closed.
  Results Expire(double rate, Seconds timeout);
  // Waits until the clients have been sent so many bytes in all that they did not ask for.
  Results Hear(size_t bytes);
  // Closes every client.
  Results Drop();

 private:
  std::unique_ptr<Client> Dial();
  // Calls `act(i)` at `i / rate` seconds from now, however the server is doing.
  void Pace(size_t count, double rate, const std::function<void(size_t)>& act);
  void Await(const char* what, const std::function<bool()>& done);
  void Turn(Clock::duration patience);
  void RequireNoneEnded() const;

  Poller& poller_;
  const Script& script_;
  Backend& backend_;
  Target target_;
  std::unique_ptr<SSL_CTX, void (*)(SSL_CTX*)> tls_;
  Tally tally_;
  size_t dialled_ = 0;
  std::vector<std::unique_ptr<Client>> clients_;
};

}  // namespace idlegate::bench
