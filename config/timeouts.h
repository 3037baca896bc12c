// A listener's timeouts, and the arithmetic that lets any of them be off.
#pragma once

#include <algorithm>
#include <array>
#include <chrono>
#include <optional>
#include <string_view>

namespace idlegate {

using Duration = std::chrono::steady_clock::duration;
using TimePoint = std::chrono::steady_clock::time_point;

// In a namespace of its own, or GCC warns that the enums' kOff members shadow it.
namespace durations {
inline constexpr Duration kOff = Duration::max();
}
using namespace durations;

inline constexpr TimePoint kNever = TimePoint::max();

// `start + delay` for values that are not negative, and kNever where that would wrap.
constexpr TimePoint After(TimePoint start, Duration delay) {
  return delay >= kNever - start ? kNever : start + delay;
}

struct Timeouts {
  // A default `idle` is only for a session that has no other deadline. The heartbeat clock stops at
  // a half-close, so from there on it is still needed.
  void LetDefaultIdleGiveWay() {
    if (!idle_is_default || (heartbeat == kOff && client_idle == kOff && lifetime == kOff)) return;
    if (half_close == kOff) half_close = heartbeat != kOff ? std::max(idle, heartbeat) : idle;
    idle = kOff;
    idle_is_default = false;
  }

  Duration heartbeat = kOff;
  Duration idle = kOff;
  Duration client_idle = kOff;
  Duration lifetime = kOff;
  double lifetime_jitter = 0.1;  // A fraction of `lifetime`.
  Duration handshake = std::chrono::seconds(10);
  Duration connect = std::chrono::seconds(5);
  Duration upstream = std::chrono::seconds(30);
  Duration write = std::chrono::seconds(60);
  Duration half_close = std::chrono::seconds(60);
  Duration linger = std::chrono::seconds(5);
  Duration request =
      std::chrono::minutes(5);  // A long poll is silent for as long as its backend likes.

  // A default gives way to what the user has asked for, in the file or for one session.
  bool idle_is_default = false;
  bool write_is_default = true;

  bool operator==(const Timeouts&) const = default;
};

struct TimeoutKey {
  std::string_view name;
  Duration Timeouts::* field;
};

// The timeouts that the admin API or the auth hook may set for one session.
inline constexpr std::array<TimeoutKey, 8> kOverridableTimeouts{{
    {"heartbeat", &Timeouts::heartbeat},
    {"idle", &Timeouts::idle},
    {"client_idle", &Timeouts::client_idle},
    {"lifetime", &Timeouts::lifetime},
    {"upstream", &Timeouts::upstream},
    {"write", &Timeouts::write},
    {"half_close", &Timeouts::half_close},
    {"linger", &Timeouts::linger},
}};

inline constexpr size_t kLifetimeOverride = 3;
static_assert(kOverridableTimeouts[kLifetimeOverride].field == &Timeouts::lifetime);

// In the order of kOverridableTimeouts.
using TimeoutOverrides = std::array<std::optional<Duration>, kOverridableTimeouts.size()>;

}  // namespace idlegate
