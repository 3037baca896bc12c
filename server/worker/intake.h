// Reads one side of a connection and brings the bytes, past PROXY header and TLS, to its session.
#pragma once

#include <span>

#include "server/session/machine.h"
#include "server/worker/connection_host.h"

namespace idlegate {

// A short-lived view.
class Intake {
 public:
  Intake(Context& context, Connection& connection, ConnectionHost& host, Machine& machine,
         Side side)
      : context_(context),
        connection_(connection),
        host_(host),
        machine_(machine),
        side_(side),
        flags_(connection.flags[side]) {}

  // Somebody has a use for this side's bytes now.
  [[nodiscard]] bool Wanted() const;
  [[nodiscard]] bool HasInput() const;
  // The next read may cost a TLS handshake, for which there is a budget.
  [[nodiscard]] bool Handshaking() const;
  // One read. Returns whether it brought bytes.
  bool Read();

 private:
  [[nodiscard]] bool Securing() const;
  [[nodiscard]] bool Discarding() const;
  [[nodiscard]] std::span<char> ReadBuffer(size_t size) const;
  bool Splice(std::span<char> buffer);
  void Ended();
  // Returns what follows the header.
  std::span<char> TakeProxyHeader(std::span<char> bytes);
  void Decrypt(std::span<char> bytes);
  void TlsFailed(const std::string& cause);

  Context& context_;
  Connection& connection_;
  ConnectionHost& host_;
  Machine& machine_;
  Side side_;
  SocketFlags& flags_;
};

// Does what can be done for a connection that is dialling, and tells its session the outcome.
void AdvanceDial(Context& context, Connection& connection, Machine& machine);

}  // namespace idlegate
