// Owns the clocks of a session, and decides what a silence means: wait, ping or close. It touches
// no socket and reads no clock. The rules are all in liveness.cc.
#pragma once

#include <optional>

#include "server/net/lazy.h"
#include "server/session/send_watch.h"
#include "server/session/stamp.h"
#include "server/session/step.h"

namespace idlegate {

class Liveness {
 public:
  struct Verdict {
    TimePoint at = kNever;
    CloseReason reason = CloseReason::kIdleTimeout;
  };

  // A ping that the client cannot have seen yet, since earlier output is in its way.
  struct DelayedPing {
    enum class Place : uint8_t { kBehindFrame, kInSendQueue, kInReceiveBuffer };

    Place place = Place::kInSendQueue;
    // A count of acknowledged bytes. Behind a frame it is that of the last progress, and in the
    // send queue the one at which the ping has arrived.
    uint64_t mark = 0;
    TimePoint limit = kNever;  // Of the wait behind a frame, or in the receive buffer.
  };

  // The clocks that run only now and then.
  struct Waits {
    PerSide<SendWatch> output;
    SlowReader slow_client;
    std::optional<DelayedPing> delayed_ping;
    // Since when the next step of the handshake has been awaited, if not since the accept.
    Stamp handshake_step;
    TimePoint upstream_asked = kNever;  // Since when the upstream has had a ping to answer.
    TimePoint unread_since = kNever;    // Since when a paused client's bytes have waited unread.
    Verdict ordered_close;
    TimePoint leave_at = kNever;  // When to leave an upstream that is out of service.
    Lazy<TimeoutOverrides> overrides;
    TimePoint lifetime_from = kNever;  // When `overrides` was given its lifetime.
  };

  struct Outbound {
    bool unacknowledged : 1 = false;  // Some output may not have been acknowledged.
    bool ping_owed : 1 = false;       // A ping waits for the end of a frame.
    uint8_t unanswered_pings : 4 = 0;
  };

  struct State {
    Lazy<Waits> waits;
    Stamp accepted;
    Stamp heard;          // The client's last heartbeat or data.
    Stamp data;           // The last data in either direction.
    Stamp client_data;    // The client's last data. Unset until there is any, or the session runs.
    Stamp pinged;         // The last ping to the client.
    Stamp asked;          // Since when the client has had a ping to answer.
    Stamp upstream_sent;  // The last output to the upstream.
    Stamp next_sample;    // Of the send queues.
    RoughDuration round_trip;    // Zero until a ping has been answered.
    uint16_t partial_bytes = 0;  // Of the client's unfinished frame, since it last counted.
    PerSide<Outbound> outbound{};
  };

  // This much of an unfinished frame counts as data, so that a slow upload lives and a drip does
  // not.
  static constexpr size_t kBytesThatCountAsData = 1024;

  [[nodiscard]] static State Accepted(TimePoint now);

  explicit Liveness(State state) : state_(std::move(state)) {}
  [[nodiscard]] const State& state() const { return state_; }
  [[nodiscard]] const Waits& waits() const { return state_.waits ? *state_.waits : kNoWaits; }

  // The close that comes first if nothing more happens. None of these is for a closing session.
  [[nodiscard]] Verdict NextVerdict(const Step& step) const;
  [[nodiscard]] TimePoint NextPing(const Step& step, Side to) const;
  // The client's next ping is to be passed on, since the backend has a timer of its own.
  [[nodiscard]] bool PingIsDueUpstream(const Step& step) const {
    return step.timing.pass_interval != kOff && step.state.upstream().takes_gateway_frames() &&
           step.now >= state_.upstream_sent.Plus(step.timing.pass_interval);
  }
  // The earliest moment at which Judge() or a ping is due.
  [[nodiscard]] TimePoint NextDeadline(const Step& step) const;
  // Why the session must close now, if it must. Its input must have been read since `step.now`.
  [[nodiscard]] std::optional<CloseReason> Judge(Step& step);
  // When a side whose output waits has acknowledged nothing for too long.
  [[nodiscard]] TimePoint WriteDeadline(const Step& step, Side to) const;
  // From when the session counts as stuck at `max_buffered`, unless it moves.
  [[nodiscard]] TimePoint StuckAt(const Step& step, bool client_in_mid_message) const;

  // The handshake.
  void AwaitHandshakeStep(TimePoint now) { state_.waits.Get().handshake_step = now; }
  // Gives back time for which the client waited on the gateway.
  void CreditHandshake(TimePoint now, Duration lost);
  void UpstreamConnected(Step& step);
  void StartRunning(TimePoint now);

  // What came from the peers.
  void ClientHeard(TimePoint now);
  void ClientHeartbeat(TimePoint now);
  void ClientFrame(TimePoint now);
  void PartOfClientFrame(TimePoint now, size_t size);
  void DataMoved(TimePoint now) { state_.data = now; }
  void UpstreamHeard(Step& step);
  void PingAnswered(Step& step, Side from);
  void UpstreamResumed(const Step& step);
  // Comes after each change to the client's back-pressure.
  void FollowClientPause(const Step& step);

  // Orders from the operator.
  void Touch(TimePoint now) { state_.data = state_.client_data = now; }
  void Override(TimePoint now, const TimeoutOverrides& overrides);
  // The earliest order stands.
  void OrderClose(const Verdict& order);
  void LeaveAt(TimePoint when) { state_.waits.Get().leave_at = when; }

  // The upstream is replaced.
  void StopAskingUpstream(Step& step);
  void ForgetUpstream(Step& step);
  void UpstreamReplaced(const Step& step, Duration held);

  // A ping is due. Returns whether to write it now; one that is due in mid-frame is owed instead.
  [[nodiscard]] bool BeginPing(Step& step, Side to, bool mid_frame);
  // A frame has ended. If this returns true, flush, call BeginOwedPing() and write the ping.
  [[nodiscard]] bool TakeOwedPing(const Step& step, Side to);
  void BeginOwedPing(Step& step, Side to);
  // Dates the pings that this step has written from `step.now`, which is after the write.
  void PingsWritten(Step& step);
  // The gateway has answered a ping in the upstream's place, which would hide a frozen backend.
  [[nodiscard]] UpstreamProbe ProbeDue(Step& step) const;
  void ExpectNoAnswerFromUpstream();
  // The session closes, so the silence of its upstream says nothing about the backend.
  void WithdrawProbe(Step& step) const;

  // Output.
  void SentToUpstream(TimePoint now) { state_.upstream_sent = now; }
  // The side has been written to, and must take that within `timeouts.write`.
  void WatchOutput(Step& step, Side to);
  SendSample SampleOutput(Step& step, Side to);
  void SampleBothSides(Step& step);
  void ForgetOutput(Side to);

  // Frees the Waits once none of them runs.
  void Trim();

 private:
  static const Waits kNoWaits;

  [[nodiscard]] bool ClientUnread() const { return waits().unread_since != kNever; }
  [[nodiscard]] bool HeartbeatClockRuns(const Step& step) const;
  [[nodiscard]] bool BehindZeroWindow(const Step& step, Side to) const;
  [[nodiscard]] TimePoint HeartbeatDeadline(const Step& step) const;
  [[nodiscard]] TimePoint LifetimeDeadline(const Step& step) const;
  [[nodiscard]] TimePoint OrderedClose(const Step& step) const;
  [[nodiscard]] TimePoint HandshakeStep() const;
  void ConsiderSilence(const Step& step, Verdict& first) const;
  void ConsiderOutput(const Step& step, Verdict& first) const;

  void ClientData(TimePoint now);
  void StartAnswerClock(const Step& step);
  void NoteDelayOfPing(Step& step);
  void FollowDelayedPing(const Step& step, const SendSample& sample);
  void CountPing(Step& step, Side to);
  void ScheduleSample(const Step& step);

  State state_;
};

}  // namespace idlegate
