// The first stage of a session. It takes the client through its greeting, the auth hook, the claim
// on its identity and the upstream's answer, and lasts until the session is open and has dialled.
#pragma once

#include <optional>
#include <span>
#include <string>

#include "server/session/auth_answer.h"
#include "server/session/ending.h"
#include "server/session/registration.h"
#include "server/session/relay.h"

namespace idlegate {

class Admission {
 public:
  struct State {
    Lazy<Opening> opening;        // The latest step of the opening exchange.
    TimePoint named_at = kNever;  // When the client gave its name.
    bool stepped_aside = false;   // It has hung up, and gives way to any later attempt.
    // While its answer is awaited, for as long as another upstream could be sent it instead.
    std::string greeting;
    uint8_t retries = 0;
  };

  // Set if the session must close.
  using Outcome = std::optional<Ending>;

  struct Progress {
    size_t taken = 0;
    Outcome ending;
    bool frames = false;  // The `taken` bytes are ordinary frames, for the Relay.
  };

  Admission(Lifecycle& lifecycle, Liveness& liveness, Relay& relay, Registration& registration,
            State state)
      : lifecycle_(lifecycle),
        liveness_(liveness),
        relay_(relay),
        registration_(registration),
        state_(std::move(state)) {}
  [[nodiscard]] const State& state() const { return state_; }

  [[nodiscard]] Outcome TransportReady(Step& step, std::string certificate_name);
  [[nodiscard]] Progress Greeting(Step& step, std::string_view input);
  [[nodiscard]] Outcome Authorized(Step& step, const AuthAnswer& answer);
  [[nodiscard]] Outcome Claimed(Step& step, bool granted);
  [[nodiscard]] Progress Answer(Step& step, std::string_view input);
  void UpstreamConnected(Step& step);
  // More than the greeting has passed between the client and this upstream.
  void Commit() { state_.greeting.clear(); }
  // The upstream has failed to answer. Returns whether the client is now tried on another.
  [[nodiscard]] bool Retry(Step& step, std::string_view fault);
  // While the session waits for a hook, a claim or an answer, sees whether the client has given up.
  [[nodiscard]] Outcome NoticeHangUp(Step& step);

  // A running connection opens and dials when its client speaks, or at this deadline. One that
  // leaves silently before it is only a probe.
  [[nodiscard]] TimePoint ArrivalDeadline(const Step& step) const;
  void Arrive(Step& step);
  [[nodiscard]] bool Done(const Step& step) const;

 private:
  [[nodiscard]] Outcome Identify(Step& step, const std::optional<std::string>& name);
  [[nodiscard]] Outcome Authorize(Step& step);
  [[nodiscard]] Ending TurnAway(Step& step, const Opening& opening, Ending::By by);
  void Introduce(Step& step, Headers headers);
  void Claim(Step& step);
  void Greet(Step& step);
  void FinishGreeting(Step& step);
  void Proceed(Step& step);
  void Run(Step& step);
  void Dial(Step& step);

  Lifecycle& lifecycle_;
  Liveness& liveness_;
  Relay& relay_;
  Registration& registration_;
  State state_;
};

}  // namespace idlegate
