// Carries out what one session asks for, on its transport, its counters and the observer.
#pragma once

#include "server/session/host.h"
#include "server/worker/connection_backends.h"

namespace idlegate {

// Made for one bout of work on the connection.
class ConnectionHost final : public Host {
 public:
  ConnectionHost(WorkerParts& worker, Connection& connection)
      : worker_(worker), connection_(connection), transport_(connection.transport) {}

  // Null unless the connection is dialling.
  [[nodiscard]] Dialer* dialer() const;
  // For a transport that is dialling, from this process or another.
  void AddDialer();
  [[nodiscard]] uint64_t EpollToken(Side side) const {
    return TokenFor(worker_.table.RefOf(connection_), side);
  }
  // From now on a released client gets its FIN at once, and sockets are closed when there is time.
  void DeferCloses() { defer_closes_ = true; }
  // An upstream has been released for another, which must not be dialled before the turn ends.
  [[nodiscard]] bool replaces_upstream() const { return replaces_upstream_; }
  // Lets go of a side's backend and buffers. Returns its descriptor, or -1.
  [[nodiscard]] int Detach(Side side);
  // The client has hung up with so little unread that its socket can soon be freed.
  [[nodiscard]] bool HasLastMessages();
  [[nodiscard]] StreamEnd EndOf(Side from) const;

  size_t Send(Side to, std::string_view bytes) override {
    return transport_.Send(worker_.io, to, bytes);
  }
  void SendToClient(SharedQueue& frames) override { transport_.SendToClient(worker_.io, frames); }
  [[nodiscard]] size_t Buffered(Side to) const override { return transport_.Buffered(to); }
  bool OutputWaiting(Side to) override { return transport_.OutputWaiting(worker_.io, to); }
  SendProgress Progress(Side to) override { return transport_.Progress(worker_.io, to); }
  [[nodiscard]] bool InputWaiting(Side from) const override;
  [[nodiscard]] size_t Unread(Side from) const override;
  [[nodiscard]] std::optional<StreamEnd> HungUp(Side from) const override;
  [[nodiscard]] Undelivered UndeliveredToUpstream() override {
    return transport_.UndeliveredToUpstream(worker_.io);
  }
  size_t Finish(Side to) override { return transport_.Finish(worker_.io, to); }
  void Release(Side side, bool reset) override;
  void Dial() override;
  [[nodiscard]] Backends& backends() override { return backends_; }

  [[nodiscard]] bool Congested() const override { return worker_.memory.congested(); }
  [[nodiscard]] bool MayOverdraw() const override {
    return worker_.memory.overdraft().HeldBy(id());
  }
  [[nodiscard]] bool MayKeep(size_t size) override;
  bool MayPublish() override { return worker_.senders.MayPublish(id(), HasLastMessages()); }
  void TakeLastMessages() override { last_messages_ = true; }
  [[nodiscard]] std::string SessionName() const override {
    return worker_.shared.observer.SessionName(id());
  }
  [[nodiscard]] bool Ready() const override {
    return worker_.shared.ready && worker_.shared.observer.Ready();
  }
  bool AdmitAddress() override { return worker_.limits.AdmitAddress(connection_); }
  void Authorize(const Opening& opening) override {
    worker_.observer.Authorize(connection_, opening);
  }
  void Claim() override { worker_.observer.Claim(connection_.session); }
  void DropClaim() override { worker_.observer.DropClaim(id(), connection_.session.identity()); }

  void ReportOpen(bool reached, Duration since_named) override;
  void ReportMessage(std::string payload) override;
  void ReportReconnect(const Move& move, CloseReason reason, Duration held) override;
  void ReportClientFinished(CloseReason reason) override;
  void ReportClose(CloseReason reason, std::string_view cause) override;
  void ReportProbe() override { stats().probes.Add(); }
  void ReportRequest() override { stats().requests.Add(); }
  void ReportFailedHandshake(CloseReason reason, std::string_view cause) override;

 private:
  [[nodiscard]] SessionId id() const { return connection_.session.id(); }
  [[nodiscard]] std::string Preamble() const;
  [[nodiscard]] Kernel& kernel() const { return worker_.io.kernel(); }
  [[nodiscard]] const ListenerConfig& config() const { return *connection_.binding->route.config; }
  [[nodiscard]] ListenerStats& stats() const { return connection_.binding->stats; }

  WorkerParts& worker_;
  Connection& connection_;
  Transport& transport_;
  ConnectionBackends backends_{worker_, connection_};
  bool defer_closes_ = false;
  bool replaces_upstream_ = false;
  std::optional<bool> last_messages_;
};

}  // namespace idlegate
