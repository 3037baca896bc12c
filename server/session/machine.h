// A session as a state machine: the time and one input in, effects out. It knows no socket, reads
// no clock and writes no log.
#pragma once

#include <optional>
#include <span>
#include <string>
#include <string_view>

#include "server/session/back_pressure.h"
#include "server/session/lifecycle.h"
#include "server/session/liveness.h"
#include "server/session/step.h"

namespace idlegate {

// A short-lived view of one session. Each input has had all its effects when the call returns.
class Machine {
 public:
  enum class Sent : uint8_t { kDone, kRefused, kBusy };

  Machine(Session& session, Host& host, Workspace& workspace, TimePoint now)
      : step_(session, host, workspace, now) {}

  void set_now(TimePoint now) { step_.now = now; }
  [[nodiscard]] TimePoint now() const { return step_.now; }
  [[nodiscard]] const Timing& timing() const { return step_.timing; }
  [[nodiscard]] const Tally& tally() const { return step_.tally; }

  void Accepted(const Address& address);
  // The PROXY header and TLS are done, or there are none.
  void TransportReady(std::string certificate_name);
  void Authorized(bool admitted, const std::optional<std::string>& identity,
                  const TimeoutOverrides& overrides);
  void Claimed(bool granted);
  void UpstreamConnected();
  void DialFailed(const lifecycle::Ending& ending);

  [[nodiscard]] bool WantsInput(Side from) const;
  // The time must be from after the read. `bytes` may be changed.
  void Receive(Side from, std::span<char> bytes);
  // Bytes came that carry nothing yet: part of a TLS record or of a PROXY header, or bytes that
  // are discarded while closing.
  void Trickle(Side from, size_t size);
  // The bytes need not be seen, so the host may move them by itself and report them here.
  [[nodiscard]] bool MayBypass(Side from) const;
  void Bypassed(Side from, size_t size);
  void End(Side from, StreamEnd how, std::string_view cause = {});
  // The side takes no more output. What it sent before is still to be read.
  void Gone(Side side);
  // Buffers have drained, a side that is not being read has stirred, or the pressure on all
  // sessions has changed.
  void Reconsider();

  [[nodiscard]] TimePoint NextDeadline() const { return liveness::NextDeadline(step_); }
  [[nodiscard]] liveness::Verdict NextVerdict() const { return liveness::NextVerdict(step_); }
  // Before a verdict, what waits on the sockets must be read. If it returns that it asked
  // a side for a sign of life, Asked() takes a time from after the write.
  PerSide<bool> Check();
  void Asked(Side side, TimePoint now);
  // The client has waited this long for the gateway to play its part in the handshake.
  void CreditHandshake(Duration lost) { liveness::CreditHandshake(step_, lost); }
  [[nodiscard]] TimePoint StuckAt() const { return back_pressure::StuckAt(step_); }
  void LookAtOutput() { liveness::LookAtOutput(step_); }

  void Close(const lifecycle::Ending& ending);
  // The earliest order stands.
  void CloseAt(TimePoint when, CloseReason reason);
  // Frees a closing session's sockets without waiting.
  void Abandon();
  void Override(const TimeoutOverrides& overrides);
  void Touch();
  Sent Send(std::string_view body, std::string_view& cause);
  // Takes all of the messages, which are framed already, or none.
  Sent Send(SharedQueue& frames, std::string_view& cause);

 private:
  size_t Consume(Side from, std::span<char> input);
  void Feed(Side from, std::span<char> bytes);
  [[nodiscard]] bool Listens(Side from) const;
  void Finish();

  Step step_;
};

}  // namespace idlegate
