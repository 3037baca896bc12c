// One bout of work on one connection: an input for its session, the reads and writes that follow,
// and then its counters, its queues and its timer.
#pragma once

#include "server/worker/connection_reader.h"

namespace idlegate {

// Give the session any inputs, with step(), and then make one of the Run or Close calls. After that
// call the connection may have been freed.
class ConnectionDriver {
 public:
  explicit ConnectionDriver(Connection& connection)
      : worker_(connection.binding->worker), connection_(connection) {}

  // Adds a connection to the worker. ClientLimits and the worker's load count it separately.
  static Connection& Add(Binding& binding, Session::State state);

  [[nodiscard]] Step& step() { return step_; }
  [[nodiscard]] ConnectionHost& host() { return host_; }

  // Registers a side's socket with epoll.
  [[nodiscard]] bool Watch(Side side);
  // For a new client that has neither a PROXY header nor TLS to get through.
  void TransportReady() { reader_.TransportReady({}, {}); }
  // A client that no deadline would find dead is left to TCP keepalive.
  void KeepAliveIfUnwatched();

  // Writes what waits, reads each side once, and sets the timer.
  void Run();
  // The same, out of the budget for TLS handshakes.
  void RunHandshake();
  // Does what is due, after reading what the sockets hold.
  void RunDeadline();
  // At `max_buffered`, unless the sockets show that it has moved after all.
  void CloseIfStuck();
  void CloseAsOverloaded(std::string cause);
  // Frees the connection with no event, and returns its descriptors, or -1, to the caller.
  [[nodiscard]] PerSide<int> Remove();

 private:
  static void OnTimer(TimerNode& node);

  void Flush(Side side);
  void Read(Side side);
  [[nodiscard]] bool VerdictAwaitsHandshake() const;
  void ReadBeforeVerdict(CloseReason verdict);
  void Conclude();
  TimePoint SetClientOptions();
  void Count();
  void CountHolding(bool held, int64_t kept);

  WorkerParts& worker_;
  Connection& connection_;
  Session& session_ = connection_.session;
  Transport& transport_ = connection_.transport;
  ConnectionHost host_{worker_, connection_};
  Step step_ = session_.BeginStep(connection_.binding->policy, host_, worker_.output,
                                  worker_.io.kernel().Now());
  ConnectionReader reader_{worker_, connection_, host_, step_};
  const bool was_half_closed_ = session_.lifecycle().half_closed();
  bool was_held_ = session_.held();
  int64_t was_kept_ = connection_.KeptBytes();
  bool may_handshake_ = false;
};

}  // namespace idlegate
