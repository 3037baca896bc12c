// The rules that the sessions of one listener share.
#pragma once

#include <memory>

#include "config/config.h"
#include "server/protocol/protocol.h"

namespace idlegate {

struct Timing : Timeouts {
  Duration interval = kOff;
  Duration upstream_interval = kOff;
  Duration pass_interval = kOff;     // The same, for passing on one of the client's own pings.
  Duration reconnect_within = kOff;  // Off: sessions do not reconnect.
};

// Framing and upstream are fixed for a session's life; its timing follows reloads.
class Policy {
 public:
  Policy(std::shared_ptr<const ListenerConfig> config, std::shared_ptr<const Protocol> protocol);

  // Takes the timing of the listener's new settings, as far as this framing can honour it.
  void Retime(const ListenerConfig& latest);
  // The timing of one session. `overrides` may be null.
  [[nodiscard]] Timing TimingFor(const ProtocolState& state,
                                 const TimeoutOverrides* overrides) const;

  [[nodiscard]] const ListenerConfig& config() const { return *config_; }
  [[nodiscard]] const std::shared_ptr<const ListenerConfig>& shared_config() const {
    return config_;
  }
  [[nodiscard]] const Protocol& protocol() const { return *protocol_; }
  // The settings with the timing that is now in force.
  [[nodiscard]] ListenerConfig EffectiveConfig() const;

 private:
  std::shared_ptr<const ListenerConfig> config_;
  std::shared_ptr<const Protocol> protocol_;
  Timing timing_;
  bool interval_is_derived_ = false;
};

}  // namespace idlegate
