#include "server/session/policy.h"

namespace idlegate {

Policy::Policy(std::shared_ptr<const ListenerConfig> config,
               std::shared_ptr<const Protocol> protocol)
    : config_(std::move(config)), protocol_(std::move(protocol)) {
  static_cast<Timeouts&>(timing_) = config_->timeouts;
  Retime(*config_);
}

void Policy::Retime(const ListenerConfig& latest) {
  if (latest.protocol != config_->protocol) return;
  const Protocol::Traits& traits = protocol_->traits();
  const Duration earlier_heartbeat = timing_.heartbeat;
  static_cast<Timeouts&>(timing_) = latest.timeouts;
  timing_.reconnect_within = latest.reconnect ? latest.reconnect->within : kOff;
  if (traits.pings_client) {
    timing_.interval = latest.heartbeat.interval;
    interval_is_derived_ = latest.heartbeat.interval_is_derived;
  } else if (latest.heartbeat.interval != kOff) {
    // The new timeout counts on pings that this session cannot be sent.
    timing_.heartbeat = earlier_heartbeat;
  }
  if (traits.pings_upstream) timing_.upstream_interval = latest.heartbeat.upstream_interval;
  // The backend's timer must still be fed after a reload that has new sessions forward heartbeats.
  if (traits.passes_pings && !latest.heartbeat.forward) {
    timing_.pass_interval = latest.heartbeat.upstream_interval;
  }
}

Timing Policy::TimingFor(const ProtocolState& state, const TimeoutOverrides* overrides) const {
  Timing timing = timing_;
  timing.heartbeat = protocol_->HeartbeatTimeout(state, timing.heartbeat);
  timing.upstream_interval = protocol_->UpstreamInterval(state, timing.upstream_interval);
  if (config_->websocket.relays_http && protocol_->IsRequest(state))
    timing.upstream = timing.request;
  if (overrides == nullptr && timing.heartbeat == timing_.heartbeat) return timing;
  for (size_t i = 0; overrides != nullptr && i < overrides->size(); ++i) {
    if (!(*overrides)[i]) continue;
    const auto field = kOverridableTimeouts[i].field;
    timing.*field = *(*overrides)[i];
    if (field == &Timeouts::lifetime) timing.lifetime_jitter = 0;
    if (field == &Timeouts::idle) timing.idle_is_default = false;
    if (field == &Timeouts::write) timing.write_is_default = false;
  }
  if (overrides != nullptr) timing.LetDefaultIdleGiveWay();
  if (timing.interval != kOff && timing.heartbeat != kOff &&
      (interval_is_derived_ || timing.interval >= timing.heartbeat)) {
    timing.interval = timing.heartbeat / 3;
  }
  return timing;
}

ListenerConfig Policy::EffectiveConfig() const {
  ListenerConfig config = *config_;
  config.timeouts = timing_;
  config.heartbeat.interval = timing_.interval;
  config.heartbeat.interval_is_derived = interval_is_derived_;
  // Whether there is an upstream interval at all is part of the framing.
  if (timing_.upstream_interval != kOff) {
    config.heartbeat.upstream_interval = timing_.upstream_interval;
  }
  if (protocol_->traits().passes_pings) config.heartbeat.upstream_interval = timing_.pass_interval;
  return config;
}

}  // namespace idlegate
