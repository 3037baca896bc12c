// One client and its upstream as a state machine: the time and one input in, effects out through
// the Host. It knows no socket, reads no clock and writes no log.
#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <variant>

#include "server/session/admission.h"
#include "server/session/reconnection.h"
#include "server/session/teardown.h"

namespace idlegate {

// Gives each input to the part that it is for. An input has had all its effects when its call
// returns. A session holds no settings: each step brings those in force.
class Session {
 public:
  static constexpr SessionId kMaxId = (SessionId{1} << 45) - 1;

  // All of a session, as plain data for a takeover.
  struct State {
    SessionId id = 0;
    Lifecycle::State lifecycle;
    Liveness::State liveness;
    Relay::State relay;
    Registration::State registration;
    Lazy<Admission::State> admission;        // Until it is open and has dialled, or closes.
    Lazy<Teardown::State> teardown;          // In Phase::kClosing.
    Lazy<Reconnection::State> reconnection;  // With `reconnect`, until it closes.
  };

  // The state of a client that has just been accepted.
  [[nodiscard]] static State Accepted(SessionId id, const Address& address, TimePoint now);

  // See BrokenInvariant() for a state that comes from outside.
  explicit Session(State state);
  Session(const Session&) = delete;
  Session& operator=(const Session&) = delete;
  [[nodiscard]] State Save() const;
  // Empty, or the rule that the session breaks. It holds between inputs.
  [[nodiscard]] std::string_view BrokenInvariant() const;

  [[nodiscard]] SessionId id() const { return id_; }
  [[nodiscard]] const Address& address() const { return registration_.state().address; }
  [[nodiscard]] const Identity& identity() const { return registration_.state().identity; }
  [[nodiscard]] const Lifecycle& lifecycle() const { return lifecycle_; }
  [[nodiscard]] const Liveness& liveness() const { return liveness_; }
  [[nodiscard]] const Relay& relay() const { return relay_; }
  // Its `open` has been reported, and its `close` has not.
  [[nodiscard]] bool live() const { return registration_.open() && lifecycle_.running(); }
  // The client is in the middle of a message that is large enough to be paused at `max_buffered`.
  [[nodiscard]] bool assembling() const;
  // It has no upstream that takes its frames, and holds them for the next.
  [[nodiscard]] bool held() const { return lifecycle_.running() && lifecycle_.upstream().withheld; }
  [[nodiscard]] bool awaits_turn() const {
    return held() && reconnection().In(Reconnection::Stage::kQueued);
  }
  [[nodiscard]] bool may_reconnect() const { return replay() != nullptr; }
  // Null unless it may reconnect.
  [[nodiscard]] Replay* replay() const {
    return extra_ && extra_->reconnection ? &extra_->reconnection->replay : nullptr;
  }
  // False once a side's bytes are only discarded.
  [[nodiscard]] bool Relays(Side from) const { return !teardown() || teardown()->Relays(from); }

  [[nodiscard]] Step BeginStep(const Policy& policy, Host& host, OutputBatches& output,
                               TimePoint now) const;

  // The way in.
  void ProxyHeaderRead(const std::optional<Address>& source);
  // TLS is done, and the client has yet to send what chooses its route. If it leaves, it is a
  // probe.
  void AwaitRoute();
  // The PROXY header and TLS are done, or there are none.
  void TransportReady(Step& step, std::string certificate_name);
  // In place of that: the client has no route, or was a health check. It is sent `to_client`.
  void TurnAway(Step& step, std::string_view to_client, Ending ending);
  // The client has waited this long for the gateway's part of the TLS handshake.
  void CreditHandshake(Step& step, Duration lost);
  void Authorized(Step& step, const AuthAnswer& answer);
  // Needs Phase::kClaiming.
  void Claimed(Step& step, bool granted);
  // Repeats a question to the host whose answer went to another process.
  void AskAgain(Step& step) const;
  // `preamble` is the PROXY header that it was sent.
  void UpstreamConnected(Step& step, std::string_view preamble = {});
  // Needs awaits_turn().
  void Redial(Step& step);
  void DialFailed(Step& step, const Ending& ending);

  // The streams.
  [[nodiscard]] bool WantsInput(const Step& step, Side from) const;
  // The step's time must be from after the read. `bytes` may be changed.
  void Receive(Step& step, Side from, std::span<char> bytes);
  // Bytes came that carry nothing yet: part of a TLS record or of a PROXY header, or bytes that
  // are discarded while closing. `size` leaves out whole records that carry no data.
  void Trickle(Step& step, Side from, size_t size);
  // The bytes need not be seen, so the host may move them by itself and report them as Bypassed().
  [[nodiscard]] bool MayBypass(const Step& step, Side from) const;
  void Bypassed(Step& step, Side from, size_t size);
  void End(Step& step, Side from, StreamEnd how, std::string_view cause = {});
  // The side takes no more output. What it sent before is still to be read.
  void Broken(Step& step, Side side);
  // A buffer has drained, a paused side has stirred, or a limit that all sessions share has eased.
  void Reconsider(Step& step);

  // Time.
  [[nodiscard]] TimePoint NextDeadline(const Step& step) const;
  // Does what is due. Before a verdict, the input that waits must have been read.
  void Check(Step& step);
  // After a step with `newly_asked`, and with its time moved to after the write, so that a stall of
  // the gateway in between is not held against the side.
  void PingsWritten(Step& step) { liveness_.PingsWritten(step); }
  void SampleOutput(Step& step) { liveness_.SampleBothSides(step); }
  [[nodiscard]] TimePoint StuckAt(const Step& step) const {
    return liveness_.StuckAt(step, relay_.unfinished_bytes() != 0);
  }

  // Orders.
  void Close(Step& step, Ending ending);
  // Closes, and releases both sides without waiting for their output.
  void Abandon(Step& step, const Ending& ending);
  // With kUpstreamDrained it closes only if its upstream is then out of service, and moves if it
  // can.
  void CloseAt(TimePoint when, CloseReason reason);
  void Override(Step& step, const TimeoutOverrides& overrides);
  void Touch(const Step& step) { liveness_.Touch(step.now); }
  // Takes all of the messages, which are framed already, or none and says why in `cause`.
  Relay::Sent Send(Step& step, SharedQueue& frames, std::string_view& cause);

 private:
  using Stage = std::variant<Admission, Teardown>;

  struct Extra {
    std::unique_ptr<Stage> stage;  // None while it is simply running.
    std::optional<Reconnection::State> reconnection;
  };

  [[nodiscard]] Stage* stage() const { return extra_ ? extra_->stage.get() : nullptr; }
  [[nodiscard]] Admission* admission() const { return std::get_if<Admission>(stage()); }
  [[nodiscard]] Teardown* teardown() const { return std::get_if<Teardown>(stage()); }
  // Needs may_reconnect().
  [[nodiscard]] Reconnection reconnection() const;
  // The loss of its upstream would not end it.
  [[nodiscard]] bool Reconnects(const Step& step) const;
  void EnterStage(Stage stage);
  void ForgoReconnecting(Step& step);
  [[nodiscard]] bool ReplaceUpstream(Step& step, StreamEnd how, const Ending& ending);
  void FollowUpstream(Step& step);
  [[nodiscard]] bool Listens(const Step& step, Side from) const;
  [[nodiscard]] std::string TimeoutCause(const Step& step, CloseReason reason) const;

  void Feed(Step& step, Side from, std::span<char> bytes);
  size_t Consume(Step& step, Side from, std::span<char> input);
  size_t RelayFrames(Step& step, Side from, std::span<char> input);
  void LastFrame(Step& step, Side from, std::string_view frame);
  void RuleBroken(Step& step, Side by, const Relay::Progress& progress);
  void HalfClose(Step& step, Side side);
  void AwaitRoom(Step& step);
  void BeginClose(Step& step, std::optional<Ending> ending);

  void Settle(Step& step);
  void PassEndsOn(Step& step);
  void ApplyBackPressure(Step& step);
  [[nodiscard]] std::optional<Ending> NoticeHangUp(Step& step);

  // An idle session is little more than these, so the small ones fill the padding of the large.
  std::unique_ptr<Extra> extra_;
  Liveness liveness_;
  [[no_unique_address]] Relay relay_;
  SessionId id_ : 45;
  [[no_unique_address]] Registration registration_;
  Lifecycle lifecycle_;
};

}  // namespace idlegate
