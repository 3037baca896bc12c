// The running process: wires the parts together, and takes them from start to exit.
#pragma once

#include <sys/signalfd.h>

#include <cstdint>
#include <optional>
#include <string>

#include "config/config.h"
#include "server/admin/admin_server.h"
#include "server/admin/operations.h"
#include "server/app/logging.h"
#include "server/app/reloader.h"
#include "server/control/worker_pool.h"
#include "server/handoff/handover.h"
#include "server/handoff/old_processes.h"
#include "server/hub/event_hub.h"
#include "server/net/event_loop.h"
#include "server/net/unique_fd.h"

namespace idlegate {

// Its thread is the control loop.
class Gateway final : private Operations {
 public:
  Gateway(const std::string& config_path, const Config& config, Logging& logging);

  // Returns when the gateway has stopped. Throws std::runtime_error if it cannot start, or has lost
  // messages.
  void Run(bool takeover);

 private:
  // The way to the exit. No stage is left for an earlier one.
  enum class Stage : uint8_t { kServing, kLeaving, kClosing, kDelivering };

  void Reload(std::function<void(std::vector<std::string>)> done) override;
  Duration Drain(std::optional<Duration> over) override;
  [[nodiscard]] std::string_view Unreadiness() const override;
  [[nodiscard]] std::vector<ProcessCounter> Counters() const override;

  [[nodiscard]] const Config& config() const { return reloader_.config(); }
  [[nodiscard]] std::string_view Obstacle() const;
  void ApplyOwnSettings(const Config& config);
  void StopServing();

  [[nodiscard]] handoff::Parts HandoffParts() { return {loop_, workers_, hub_, old_processes_}; }
  bool TakeOver();
  void StartFresh();
  void OfferHandover(UniqueFd listener);
  void OpenAdmin(UniqueFd inherited);
  void Announce();

  void OnSignal(const signalfd_siginfo& info);
  void Upgrade();
  void Retire(pid_t successor);
  void Leave();
  void CloseSessions(Duration within);
  void DeliverEvents();
  void FinishAdmin(std::function<void()> done);

  Logging& logging_;
  EventLoop loop_;
  EventHub hub_;
  // Outlives the workers, which ask it for room through the hub.
  std::optional<handoff::Handover> handover_;
  WorkerPool workers_;
  handoff::OldProcesses old_processes_;
  Reloader reloader_;
  UniqueFd admin_listener_;
  std::optional<AdminServer> admin_;

  Stage stage_ = Stage::kServing;
  bool ready_ = true;
  bool retired_ = false;  // A new process has taken over.
  TimePoint deliver_by_ = kNever;
};

}  // namespace idlegate
