// Carries out one session's effects on its sockets, its counters and the observer.
#pragma once

#include "server/session/host.h"
#include "server/worker/channel.h"

namespace idlegate {

// Counts and logs a client that a limit turned away.
void NoteRefusal(Context& context, Binding& binding, const Address& address, Refusal refusal);
// Applies `allow`, `deny`, `per_address` and the reserve of descriptors, for a client that needs
// `uncounted` more. A pass is counted until LeaveAddressLimits().
[[nodiscard]] bool PassesAddressLimits(Context& context, Binding& binding, const Address& address,
                                       int64_t uncounted);
// `at_gate` says whether `per_address` counts it.
void LeaveAddressLimits(Context& context, const Listener& listener, const Address& address,
                        bool at_gate);
[[nodiscard]] StreamEnd EndOf(Break broken);

// A short-lived view.
class ConnectionHost final : public Host {
 public:
  ConnectionHost(Context& context, Connection& connection)
      : context_(context), connection_(connection) {}

  [[nodiscard]] Channel channel(Side side) const { return {context_, connection_, side}; }
  // From now on a released client is told at once, and sockets are closed when there is time.
  void DeferCloses() { defer_closes_ = true; }

  void Send(Side to, std::string_view bytes) override { channel(to).Send(bytes); }
  void SendToClient(SharedQueue& frames) override { channel(Side::kClient).Send(frames); }
  [[nodiscard]] size_t Buffered(Side to) const override {
    return connection_.wire ? channel(to).Buffered() : 0;
  }
  bool OutputWaiting(Side to) override { return channel(to).OutputWaiting(); }
  SendProgress Progress(Side to) override { return channel(to).Progress(); }
  [[nodiscard]] bool InputWaiting(Side from) const override;
  [[nodiscard]] size_t Unread(Side from) const override;
  [[nodiscard]] std::optional<StreamEnd> HungUp(Side from) const override;
  void Finish(Side to) override { channel(to).Finish(); }
  void Release(Side side, bool reset) override;
  void Dial() override;

  UpstreamProbe ProbeDue(bool answers) override;
  void BackendHeard() override;
  void WithdrawProbe(TimePoint asked) override;
  TimePoint BackendSilentSince(TimePoint asked, bool answers) override;

  [[nodiscard]] bool Congested() const override { return context_.commons.congested(); }
  [[nodiscard]] bool MayOverdraw() const override {
    return context_.overdrawing == connection_.session.id;
  }
  bool MayPublish() override;
  // The client has hung up with so little unread that its socket can soon be freed.
  bool HasLastMessages();
  [[nodiscard]] bool Ready() const override {
    return context_.commons.ready && context_.commons.observer.Ready();
  }
  bool AdmitAddress() override;
  void Authorize(const Opening& opening) override;
  void Claim() override;
  void DropClaim() override { Report(SessionEvent::Type::kClaimDropped); }

  void ReportOpen(bool reached, Duration since_named) override;
  void ReportMessage(std::string payload) override;
  void ReportClientFinished(CloseReason reason) override {
    Report(SessionEvent::Type::kClientFinished).reason = reason;
  }
  void ReportClose(CloseReason reason, std::string_view cause) override;
  void ReportProbe() override { stats().probes.Add(); }
  void ReportFailedHandshake(CloseReason reason, std::string_view cause) override;

 private:
  [[nodiscard]] ListenerStats& stats() const { return connection_.binding().stats; }
  SessionEvent& Report(SessionEvent::Type type);

  Context& context_;
  Connection& connection_;
  bool defer_closes_ = false;
  std::optional<bool> few_unread_;
};

}  // namespace idlegate
