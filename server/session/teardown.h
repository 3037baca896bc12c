// The last stage of a session. It says farewell, delivers the remaining output, and releases each
// side with a FIN, or with a reset if its stream was cut short and must not look whole.
#pragma once

#include "server/session/ending.h"
#include "server/session/relay.h"

namespace idlegate {

class Teardown {
 public:
  struct Exit {
    bool reset = false;
    TimePoint not_before;  // Until then the side may read and hang up first.
  };

  struct State {
    CloseReason reason = CloseReason::kShutdown;
    Fault fault = Fault::kNone;
    bool owes_farewell = false;  // The client's farewell waits for the end of a frame.
    PerSide<Exit> exits{};
    Stamp began;
    Stamp next_check;
    TimePoint linger_until = kNever;
  };

  Teardown(Lifecycle& lifecycle, Liveness& liveness, Relay& relay, State state)
      : lifecycle_(lifecycle), liveness_(liveness), relay_(relay), state_(state) {}
  [[nodiscard]] const State& state() const { return state_; }

  // Writes the last words, and enters Phase::kClosing.
  void Begin(Step& step, const Ending& ending);
  // Whether a side's bytes are still relayed: the upstream's to the end of the frame that the
  // farewell waits for, and those that a client sent before it went.
  [[nodiscard]] bool Relays(Side from) const;
  // More of the upstream's frame has been relayed.
  void FrameAdvanced(Step& step);
  void StreamEnded(Step& step, Side from);
  void StopRelaying(Step& step);
  void ResetClient() { state_.exits[Side::kClient].reset = true; }

  // Comes after each flush. Sends FINs, and releases the sides that are done.
  void Settle(Step& step);
  // Releases both sides now.
  void Abandon(Step& step);
  [[nodiscard]] TimePoint NextDeadline() const {
    return std::min(state_.next_check.time(), state_.linger_until);
  }

 private:
  [[nodiscard]] std::string Farewell(const Step& step, Side to, Boundary at) const;
  [[nodiscard]] bool FarewellCanWait(const Step& step) const;
  void SayLast(Step& step, Side to, std::string_view words);
  void TakeLeave(Step& step, Side to);
  void SendOwedFarewell(Step& step);
  void SettleSide(Step& step, Side side);
  void ScheduleCheck(TimePoint now);
  void Release(Step& step, Side side, bool reset);
  [[nodiscard]] bool unacknowledged(Side to) const {
    return liveness_.state().outbound[to].unacknowledged;
  }

  Lifecycle& lifecycle_;
  Liveness& liveness_;
  Relay& relay_;
  State state_;
};

}  // namespace idlegate
