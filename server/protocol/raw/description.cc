// Which keys `protocol: raw` takes, with its defaults and checks.
#include "config/listener.h"

namespace idlegate::raw {
namespace {

constexpr std::array kIdentitySources{IdentitySource::kFirstFrame};

// With no heartbeats, only the default `idle` ends a connection whose peers have gone quiet.
void SetDefaults(ListenerConfig& listener) {
  listener.dial = Dial::kAccept;
  listener.timeouts.idle = std::chrono::minutes(10);
  listener.timeouts.idle_is_default = true;
  listener.timeouts.half_close = kOff;
}

void CheckName(const config::Section& section, const ListenerConfig& listener) {
  for (const auto* end : {"\r", "\n"}) config::CheckNameAvoids(section, listener.identity, end);
}

}  // namespace

extern const ProtocolDescription kDescription{
    .name = "raw",
    .identity_sources = kIdentitySources,
    .cannot_reconnect =
        "a stream without frames has no place at which another upstream could go on",
    .carries_anything = true,
    .set_defaults = SetDefaults,
    .check_name = CheckName,
};

}  // namespace idlegate::raw
