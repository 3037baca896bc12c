// Takes a running session from one upstream to the next, while its client is held.
// docs/architecture.md has the diagram of its stages.
#pragma once

#include <optional>
#include <string>

#include "server/session/ending.h"
#include "server/session/relay.h"
#include "server/session/replay.h"

namespace idlegate {

// Made for one input, so that an idle session pays only for the State.
class Reconnection {
 public:
  enum class Stage : uint8_t {
    kLeaving,  // A planned move: the old upstream has been told, and is read to its end.
    kParting,  // It has ended. What its host has not acknowledged may yet be.
    kJudging,  // It ended the session straight after a replay, perhaps on purpose.
    kResting,  // After an attempt that failed.
    kQueued,   // For its turn to dial.
    kDialling,
    kGreeting,   // Waits for the answer to the greeting.
    kLoggingIn,  // Swallows the answers to the login.
    kResumed,    // All is as usual, but another loss would come straight after this one.
  };

  struct Outage {
    Stage stage = Stage::kLeaving;
    TimePoint began;
    TimePoint since;                   // Of the stage, or of its last progress.
    TimePoint lost_at = kNever;        // `reconnect.within` counts from here.
    TimePoint turn_taken_at = kNever;  // A planned move takes its turn to dial before it leaves.
    Address from;
    CloseReason reason = CloseReason::kUpstreamDrained;
    bool clean = true;
    bool urgent = false;  // It has joined the queue with frames waiting.
    uint8_t attempts = 0;
    uint8_t mass_ends = 0;
    // The latest upstream to end the session, and how.
    Address ended_by;
    StreamEnd end = StreamEnd::kClean;
    bool suspect = false;
    PerSide<std::string> last_frame;  // Each side's Close, which is not passed on yet.
    ProtocolState answer_framing{};
    uint64_t login_sent = 0;
    uint64_t login_before = 0;  // So much of it had come before the outage.
  };

  struct State {
    Replay replay{{}};
    Lazy<Outage> outage;
    // An upstream that ends the session before this time may be refusing it. It counts from the
    // replay, and once more from the client's first frame after that, for which it is kNever.
    TimePoint on_trial_until;
  };

  // Set if the session must close.
  using Outcome = std::optional<Ending>;

  Reconnection(Lifecycle& lifecycle, Liveness& liveness, Relay& relay, State& state)
      : lifecycle_(lifecycle), liveness_(liveness), relay_(relay), state_(state) {}

  [[nodiscard]] bool In(Stage stage) const {
    return state_.outage && state_.outage->stage == stage;
  }
  [[nodiscard]] TimePoint NextDeadline(const Step& step) const;
  [[nodiscard]] std::string_view BrokenInvariant() const;

  // The upstream has ended its stream, or is given up as StreamEnd::kUnreachable.
  [[nodiscard]] Outcome UpstreamEnded(Step& step, StreamEnd how, CloseReason reason);
  // Whether the upstream's kLast frame is for UpstreamSaidLast(), and not simply for the client.
  [[nodiscard]] bool Intercepts(const Step& step, std::string_view frame) const;
  [[nodiscard]] Outcome UpstreamSaidLast(Step& step, std::string_view frame);
  void ClientSaidLast(std::string_view frame) { state_.outage->last_frame[Side::kClient] = frame; }

  void JoinQueue(Step& step);
  // Needs Stage::kQueued.
  void Redial(Step& step);
  void Connected(Step& step);
  void DialFailed(Step& step);
  // Needs Stage::kGreeting. Sets `taken` to how much of `input` it has read.
  [[nodiscard]] Outcome Answer(Step& step, std::string_view input, size_t& taken);

  // Comes after each input, and does what has become possible or due.
  [[nodiscard]] Outcome Advance(Step& step);
  // The session closes. Returns whether frames of the client are left undelivered.
  [[nodiscard]] bool Abandon(Step& step);

 private:
  [[nodiscard]] Outage& outage() const { return *state_.outage; }
  [[nodiscard]] Replay& replay() const { return state_.replay; }
  [[nodiscard]] bool withheld() const { return lifecycle_.upstream().withheld; }
  [[nodiscard]] bool HoldsFrames() const {
    return !replay().held().empty() || replay().login().size() > outage().login_before;
  }
  [[nodiscard]] TimePoint GiveUpAt(const Step& step) const;
  [[nodiscard]] TimePoint StageDeadline(const Step& step) const;
  [[nodiscard]] bool IsQuiet(const Step& step, TimePoint due) const;
  void Enter(const Step& step, Stage stage);
  void Withhold(Step& step, CloseReason reason);

  void MoveIfDue(Step& step);
  [[nodiscard]] Outcome AdvanceStage(Step& step);
  void SayGoodbye(Step& step);
  [[nodiscard]] bool FailsLogin(const Step& step) const;
  void CountEnd(Step& step) const;
  void BeginParting(Step& step, StreamEnd how);
  void Part(Step& step);
  [[nodiscard]] Outcome Judge(Step& step);
  void Rest(Step& step);
  void Rejected(Step& step, std::string_view fault);
  void LogIn(Step& step);
  [[nodiscard]] bool AwaitsCertificateVerdict(const Step& step) const;
  [[nodiscard]] Outcome Resume(Step& step);
  void DropUpstream(Step& step, bool reset);
  void Write(Step& step, std::string_view bytes);

  Lifecycle& lifecycle_;
  Liveness& liveness_;
  Relay& relay_;
  State& state_;
};

}  // namespace idlegate
