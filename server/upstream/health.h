// What is known of one backend's health, from its clients and from probes. It reads no clock.
#pragma once

#include <cstdint>
#include <string>
#include <string_view>

#include "server/session/backends.h"

namespace idlegate {

class Health {
 public:
  enum class Fault : uint8_t {
    kUnreachable,  // No connection, or no TLS handshake.
    kBadAnswer,    // It takes connections, and then fails their clients.
    kFailedCheck,  // Of `health`, which only a check can undo.
  };

  // What a takeover carries.
  struct State {
    TimePoint since;  // When it last went down or came up.
    std::string cause;
    Fault fault = Fault::kUnreachable;
    bool down = false;
    // A probe has met the fault too, so one that passes shows that the fault is over.
    bool probes_see_fault = false;
    bool ever_served = false;
    uint32_t failures = 0;  // In a row, or with only moments between them.
    TimePoint failed_at;
    TimePoint retry_at;
  };

  Health() = default;
  explicit Health(State state) : state_(std::move(state)) {}
  [[nodiscard]] const State& state() const { return state_; }
  [[nodiscard]] bool up() const { return !state_.down; }
  // It is up, or it is time for one client to find out.
  [[nodiscard]] bool WorthTrying(TimePoint now) const { return up() || now >= state_.retry_at; }
  // The fault may lie with the few sessions that it has failed, and the rest must not wait for it.
  [[nodiscard]] bool WorthRedialling(TimePoint now) const;
  // It is up, and has served a client or passed a probe. If it has had no chance to, it is probed.
  [[nodiscard]] bool Proven(TimePoint now);
  // Clients have waited a while for its answer, and none has had one.
  [[nodiscard]] bool Hesitates(TimePoint now) const;

  // Each client is Tried(), and waits until StopWaiting().
  void Tried(TimePoint now);
  void StopWaiting() { --waiting_; }
  // Returns whether it was down until now.
  bool Served(TimePoint now);
  // Sets it aside, for longer each time.
  void Failed(TimePoint now, Fault fault, std::string_view cause);
  // It has ended one of its `sessions`.
  void Ended(TimePoint now, int64_t sessions);
  // Why it ended a session at `ended`. While that is unknown, it is probed.
  [[nodiscard]] Backends::Motive MotiveAt(TimePoint ended);

  // `check_interval` is kOff without active checks.
  [[nodiscard]] TimePoint NextProbe(Duration check_interval) const;
  void ProbeBegan() { probed_at_ = kNever; }
  // An empty `failure` is a pass.
  void ProbeEnded(TimePoint now, bool is_check, std::string_view failure);

 private:
  void Recover(TimePoint now);
  void Doubt(TimePoint from, TimePoint until);

  State state_;
  int64_t bad_answers_ = 0;  // In a row.
  int64_t waiting_ = 0;
  TimePoint waiting_since_;
  TimePoint proven_at_;  // It served a client or passed a probe.
  TimePoint probed_at_;  // kNever while a probe is under way.
  // It is probed until it has been proven at this time or later.
  TimePoint doubted_from_;
  TimePoint doubted_until_;
  // The sessions that it has ended since `ends_since_`, of those that it had then.
  TimePoint ends_since_;
  int64_t ends_ = 0;
  int64_t sessions_then_ = 0;
  TimePoint mass_end_at_;
};

}  // namespace idlegate
