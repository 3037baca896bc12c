// What a session asks and tells about backends, which it shares with many others. "Its backend" is
// the one that its upstream is connected to.
#pragma once

#include <cstdint>
#include <string_view>

#include "server/net/address.h"

namespace idlegate {

// Whether a session should ping its upstream, to learn if the whole backend has frozen.
enum class UpstreamProbe : uint8_t {
  kNone,
  kSample,  // Only to learn whether this connection answers pings.
  kCheck,   // The answer is awaited.
};

class Backends {
 public:
  // Sessions that end within this span have ended together.
  static constexpr Duration kTogether = std::chrono::seconds(1);

  enum class Standing : uint8_t { kInService, kDraining, kRemoved };
  // Why a backend ended a session.
  enum class Motive : uint8_t {
    kUnknown,  // Ask again.
    kWentDown,
    kEndedAll,  // It is up, but most of its sessions ended with this one.
    kDecided,
  };
  enum class Turn : uint8_t { kGranted, kNotYet, kNoBackend };

  // See FreezeWatch. `answers` says whether this session's connection has ever answered a ping.
  virtual UpstreamProbe ProbeDue(bool answers) = 0;
  virtual void Heard() = 0;
  virtual void WithdrawProbe(TimePoint asked) = 0;
  virtual TimePoint SilentSince(TimePoint asked, bool answers) = 0;

  // What its backend has done, for that one's health.
  virtual void Answered() = 0;
  virtual void Failed(std::string_view cause) = 0;
  virtual void Ended() = 0;

  [[nodiscard]] virtual Address address() const = 0;
  [[nodiscard]] virtual Standing standing() const = 0;
  // Some backend is up and takes new sessions.
  [[nodiscard]] virtual bool AnyUp() const = 0;
  // One is up, and has been seen to work. The others that are up are probed.
  virtual bool AnyProven() = 0;
  virtual Motive MotiveOf(const Address& backend, TimePoint ended) = 0;

  // Redials are paced. The first asks for a turn now. The second joins the queue for one, and is
  // answered by Session::Redial(); `urgent` says that frames wait.
  virtual Turn TakeTurn() = 0;
  virtual void AwaitTurn(bool urgent) = 0;

 protected:
  ~Backends() = default;
};

}  // namespace idlegate
