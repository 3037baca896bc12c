// One bout of work on one connection: an input, the I/O that follows, and the bookkeeping.
#pragma once

#include "server/session/machine.h"
#include "server/worker/connection_host.h"
#include "server/worker/intake.h"

namespace idlegate {

// The connection may be gone after any of the Run and Close calls.
class Pump {
 public:
  Pump(Context& context, Connection& connection)
      : context_(context),
        connection_(connection),
        host_(context, connection),
        machine_(connection.session, host_, context.workspace, context.kernel.Now()) {}

  // The callback of every connection's timer node.
  static void OnTimer(TimerNode& node);
  // Takes a connection off the books. Its sockets must have been dealt with.
  static void Remove(Context& context, Connection& connection);
  // Has Run() called soon.
  static void Enqueue(Context& context, Connection& connection);

  [[nodiscard]] Machine& machine() { return machine_; }
  [[nodiscard]] ConnectionHost& host() { return host_; }

  // Writes what waits, reads each side once, and sets the timer.
  void Run();
  // The same, out of the budget for TLS handshakes.
  void RunHandshake();
  // Does what is due, after hearing what the sockets hold.
  void RunDeadline();
  // At `max_buffered`, unless the sockets show that it has moved after all.
  void CloseIfStuck();
  void CloseAsOverloaded(std::string_view cause);
  // A client that has lost its heartbeat deadline is left to the kernel's probes.
  void KeepAliveIfUnwatched();

 private:
  [[nodiscard]] Intake intake(Side side) { return {context_, connection_, host_, machine_, side}; }
  void Flush(Side side);
  void Read(Side side);
  [[nodiscard]] bool VerdictAwaitsHandshake() const;
  void HearOut(CloseReason verdict);
  TimePoint ProbeIfUnheard();
  void Conclude();
  void Count();
  void Charge();
  // Has it woken when what presses on all sessions has eased.
  void Park();

  Context& context_;
  Connection& connection_;
  ConnectionHost host_;
  Machine machine_;
  const bool was_half_closed_ = connection_.session.half_closed();
  bool may_handshake_ = false;
};

}  // namespace idlegate
