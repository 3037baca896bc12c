// The real workers on a fake network, with one listener, and a record of what they report.
#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "server/control/commands.h"
#include "server/worker/worker.h"
#include "tests/sim/fake_kernel.h"

namespace idlegate::sim {

class Rig final : public Observer {
 public:
  // `yaml` is a whole configuration with one listener.
  Rig(FakeNetwork& network, const std::string& yaml);

  // A client of the listener, which is not accepted until the gateway runs.
  FakeSocket& Connect();
  // Runs the workers until all of them would sleep. Returns whether they did anything.
  bool Run();
  [[nodiscard]] TimePoint NextDeadline() const;
  // Jumps from deadline to deadline.
  void RunUntil(TimePoint time);

  void Reload(const std::string& yaml);
  // Moves every session to new workers, as a takeover does. It does nothing while a client is in
  // its TLS handshake.
  void TakeOver(size_t workers);
  CommandResult Execute(const SessionCommand& command);
  // Has its sessions leave now.
  void DrainUpstream(const std::string& address);
  // Closes everything as `shutdown`.
  void Drain();
  // Throws unless every descriptor, byte, count and timer has been given back.
  void ExpectNothingLeft() const;

  [[nodiscard]] const ListenerConfig& config() const { return *listener_->config; }
  [[nodiscard]] const SharedState& shared() const { return *shared_; }
  [[nodiscard]] UpstreamPool& pool() const { return *listener_->route.pool; }
  [[nodiscard]] ListenerStats Stats() const;
  [[nodiscard]] Worker& worker(size_t index) const { return *workers_[index]; }

  void Publish(std::vector<SessionEvent>& batch) override;
  [[nodiscard]] bool MessagesFull() const override { return messages_full; }
  [[nodiscard]] bool LastMessagesFull() const override { return last_messages_full; }
  [[nodiscard]] bool Backlogged() const override { return backlogged; }
  void Authorize(AuthRequest request, std::function<void(AuthAnswer)> done) override;
  void Claim(SessionId session, Identity identity, std::function<void(bool)> done) override;

  std::function<void(SessionEvent&)> on_event;
  // By default every client is admitted at once.
  std::function<void(const AuthRequest&, std::function<void(AuthAnswer)>)> on_authorize;
  // Gets the events after `on_event`, and decides the claims. Without it all are granted.
  Observer* presence = nullptr;
  bool messages_full = false;
  bool last_messages_full = false;
  bool backlogged = false;

 private:
  void Hire(size_t workers);
  void Listen(const std::shared_ptr<Port>& port);

  FakeNetwork& network_;
  Config config_;
  std::unique_ptr<SharedState> shared_;
  std::shared_ptr<Listener> listener_;
  std::vector<FakeKernel*> kernels_;
  std::vector<std::unique_ptr<Worker>> workers_;
  uint32_t clients_ = 0;
  bool mail_ = false;
};

}  // namespace idlegate::sim
