// Who a session's client is, and what presence and the event log have been told about it.
#pragma once

#include <optional>

#include "server/net/address.h"
#include "server/session/ending.h"
#include "server/session/identity.h"
#include "server/session/step.h"

namespace idlegate {

class Registration {
 public:
  enum class Status : uint8_t {
    kUnreported,
    kClaimed,  // Its identity is reserved, or that has been asked for.
    kOpen,
  };

  struct State {
    Identity identity;
    Address address;
    Status status = Status::kUnreported;
    // The client has hung up. Its `close` keeps this reason, so that it agrees with `offline`.
    std::optional<CloseReason> departure;
  };

  explicit Registration(State state) : state_(std::move(state)) {}
  [[nodiscard]] const State& state() const { return state_; }

  [[nodiscard]] bool open() const { return state_.status == Status::kOpen; }
  [[nodiscard]] bool named() const { return !state_.identity.empty(); }

  void set_address(const Address& address) { state_.address = address; }
  // Gives up the claim on an earlier name.
  void Identify(Step& step, Identity identity);
  void Claim(Step& step);
  void DropClaim(Step& step);
  // Does nothing for a named client until its upstream is connected: only then is it online, and
  // may it replace another. `named_at` orders it among the sessions of its identity.
  void Open(Step& step, TimePoint named_at);
  // The client has hung up before the session opened, so it will never be online.
  void GiveUp(CloseReason reason) { state_.departure = reason; }
  // The client has hung up, and goes offline although the session lasts a little longer.
  void ClientLeft(Step& step, CloseReason reason);
  // Reports a close, a failed handshake or a probe. `was` is the phase before the close.
  void End(Step& step, const Ending& ending, Phase was, bool client_spoke, TimePoint named_at);

 private:
  [[nodiscard]] bool AwaitsUpstream(const Step& step) const;
  void ReportOpen(Step& step, TimePoint named_at);

  [[no_unique_address]] State state_;
};

}  // namespace idlegate
