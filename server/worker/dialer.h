// Brings a connection's upstream about: chooses a backend, connects, and tries the next on failure.
#pragma once

#include <string_view>

#include "server/worker/channel.h"

namespace idlegate {

// A short-lived view of a connection that is dialling.
class Dialer {
 public:
  enum class Outcome : uint8_t { kPending, kConnected, kUnreachable };

  Dialer(Context& context, Connection& connection, Duration attempt_timeout)
      : context_(context),
        connection_(connection),
        dial_(*connection.dialling()),
        channel_(context, connection, Side::kUpstream),
        pool_(*connection.listener().pool),
        attempt_timeout_(attempt_timeout) {}

  // Does what can be done now. After kConnected the dialling is over, and this view with it.
  Outcome Advance(TimePoint now);
  // Ends this attempt; Advance() begins the next.
  void Fail(TimePoint now, std::string_view cause);
  // The gateway has played its part in the TLS handshake, however late, and the upstream needs
  // time.
  void AwaitReply();

 private:
  // Whether there is an attempt or a name to wait for.
  bool Attempt(TimePoint now);
  void SendPreamble();
  void Complete();

  Context& context_;
  Connection& connection_;
  Dialling& dial_;
  Channel channel_;
  UpstreamPool& pool_;
  Duration attempt_timeout_;
};

}  // namespace idlegate
