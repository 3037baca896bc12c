// Carries out one session's effects on its sockets, its counters and the observer.
#pragma once

#include "server/session/host.h"
#include "server/worker/channel.h"

namespace idlegate {

// Counts and logs a client that a limit turned away.
void NoteRefusal(Context& context, Binding& binding, const Address& address, Refusal refusal);
// Applies `allow`, `deny` and `per_address`. With the last set, a pass is counted at the gate.
[[nodiscard]] bool PassesAddressLimits(Context& context, Binding& binding, const Address& address);

// A short-lived view.
class ConnectionHost final : public Host {
 public:
  ConnectionHost(Context& context, Connection& connection)
      : context_(context), connection_(connection) {}

  [[nodiscard]] Channel channel(Side side) const { return {context_, connection_, side}; }
  // From now on a released client is told at once, and sockets are closed when there is time.
  void DeferCloses() { defer_closes_ = true; }

  void Send(Side to, std::string_view bytes) override { channel(to).Send(bytes); }
  [[nodiscard]] size_t Buffered(Side to) const override {
    return connection_.wire ? channel(to).Buffered() : 0;
  }
  bool OutputWaiting(Side to) override { return channel(to).OutputWaiting(); }
  SendProgress Progress(Side to) override { return channel(to).Progress(); }
  [[nodiscard]] bool InputWaiting(Side from) const override;
  void Finish(Side to) override { channel(to).Finish(); }
  void Release(Side side, bool reset) override;
  void Dial() override;

  [[nodiscard]] bool Congested() const override { return context_.commons.congested(); }
  [[nodiscard]] bool MessagesFull() const override;
  [[nodiscard]] bool Ready() const override { return context_.commons.ready; }
  bool AdmitAddress() override;
  void Authorize(const Opening& opening) override;
  void Claim() override;

  void ReportOpen() override;
  void ReportMessage(std::string payload) override;
  void ReportClientFinished() override;
  void ReportClose(CloseReason reason) override;
  void ReportProbe() override { stats().probes.Add(); }
  void ReportFailedHandshake(CloseReason reason, std::string_view cause) override;

 private:
  [[nodiscard]] ListenerStats& stats() const { return connection_.binding().stats; }
  SessionEvent& Report(SessionEvent::Type type);

  Context& context_;
  Connection& connection_;
  bool defer_closes_ = false;
};

}  // namespace idlegate
