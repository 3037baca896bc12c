// Which keys `protocol: raw` takes, with its defaults and checks.
#include "config/listener.h"

namespace idlegate {
namespace {

constexpr std::array kRawSources{IdentitySource::kFirstFrame};

// With no heartbeats, only the default `idle` ends a connection whose peers have gone quiet.
void SetRawDefaults(ListenerConfig& listener) {
  listener.dial = Dial::kAccept;
  listener.timeouts.idle = std::chrono::minutes(10);
  listener.timeouts.idle_is_default = true;
  listener.timeouts.half_close = kOff;
}

void CheckRawName(const config::Section& section, const ListenerConfig& listener) {
  for (const auto* end : {"\r", "\n"}) config::CheckNameAvoids(section, listener.identity, end);
}

}  // namespace

extern const ProtocolDescription kRawProtocol;
const ProtocolDescription kRawProtocol{
    .name = "raw",
    .identity_sources = kRawSources,
    .set_defaults = SetRawDefaults,
    .check_name = CheckRawName,
};

}  // namespace idlegate
