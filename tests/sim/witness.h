// Watches one client, its backend and their events, and holds the gateway to its promises.
#pragma once

#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/worker/observer.h"
#include "tests/sim/script.h"

namespace idlegate::sim {

// What has befallen the gateway as a whole.
struct Circumstances {
  TimePoint undisturbed_since;  // The end of the last stall, or of full sinks.
  Duration disturbed_for{};
  bool draining = false;
};

// Every check throws Violation.
class Witness {
 public:
  Witness(const Script& script, const Script::Visit& its_visit, const ListenerConfig& config,
          const Circumstances& circumstances, TimePoint now);

  void OnEvent(const SessionEvent& event);
  // After each step of the simulation.
  void Check(TimePoint now, bool gateway_running);
  void CheckAtEnd() const;

  const Script::Visit& visit;
  PerSide<std::unique_ptr<Peer>> peers;
  SessionId session = 0;
  bool kicked = false;
  bool denied = false;
  std::optional<CloseReason> reason;

 private:
  [[nodiscard]] const Peer& client() const { return *peers[Side::kClient]; }
  [[nodiscard]] const Peer* upstream() const { return peers[Side::kUpstream].get(); }
  [[nodiscard]] bool ClientIsLive() const;
  [[nodiscard]] bool UpstreamIsSound() const;
  [[nodiscard]] bool EndedByPeers() const;
  void JudgeVerdict(CloseReason verdict, TimePoint at) const;
  void CheckNotOverdue(TimePoint now) const;
  void CheckStream(Side to);
  void CheckEnding(Side to) const;

  const Script& script_;
  const ListenerConfig config_;
  const Circumstances& circumstances_;
  TimePoint connected_at_;
  TimePoint opened_at_;
  TimePoint closed_at_;
  size_t messages_ = 0;
  PerSide<size_t> compared_{};
};

}  // namespace idlegate::sim
