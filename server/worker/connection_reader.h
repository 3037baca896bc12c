// Reads one side of a connection, and brings the bytes past PROXY header and TLS to its session.
#pragma once

#include <span>

#include "server/worker/connection_host.h"

namespace idlegate {

// Made for one bout of work on the connection.
class ConnectionReader {
 public:
  ConnectionReader(WorkerParts& worker, Connection& connection, ConnectionHost& host, Step& step)
      : worker_(worker), connection_(connection), host_(host), step_(step) {}

  // The session or its Dialer has a use for this side's bytes now.
  [[nodiscard]] bool Wanted(Side from) const;
  // The next read may cost a TLS handshake, for which there is a budget.
  [[nodiscard]] bool Handshaking(Side from) const;
  // One read. Returns whether it brought bytes.
  bool Read(Side from);
  // The client's PROXY header and TLS are done, or there are none. `bytes` came with their end.
  void TransportReady(const TlsPeer& peer, std::span<char> bytes);
  // Does what can be done for a connection that is dialling, and tells its session the outcome.
  void AdvanceDial();

 private:
  [[nodiscard]] bool Securing(Side from) const;
  [[nodiscard]] bool MayHaveGivenUp() const;
  [[nodiscard]] bool Discarding(Side from) const;
  [[nodiscard]] size_t ReadSize(size_t usual) const;
  void UpdateClock() { step_.now = worker_.io.kernel().Now(); }
  bool Splice(Side from);
  void Deliver(Side from, std::span<char> bytes);
  void Ended(Side from);
  void TakeProxyHeader(std::span<char>& bytes);
  void Decrypt(Side from, std::span<char> bytes);
  void TlsFailed(Side from, const std::string& cause);

  WorkerParts& worker_;
  Connection& connection_;
  ConnectionHost& host_;
  Step& step_;
  Session& session_ = connection_.session;
  Transport& transport_ = connection_.transport;
};

}  // namespace idlegate
