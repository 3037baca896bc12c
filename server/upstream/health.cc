#include "server/upstream/health.h"

#include <algorithm>

namespace idlegate {
namespace {

using namespace std::chrono_literals;

constexpr Duration kProbeEvery = 500ms;
constexpr Duration kTogether = Backends::kTogether;

Duration BackOff(uint32_t failures) {
  return std::min<Duration>(250ms * (1 << std::min(failures - 1, 8U)), 10s);
}

}  // namespace

bool Health::WorthRedialling(TimePoint now) const {
  constexpr int64_t kBeyondChance = 16;
  if (WorthTrying(now)) return true;
  // With no other up, it gets new clients although it fails its check.
  if (state_.fault == Fault::kFailedCheck) return proven_at_ > state_.since;
  return state_.fault == Fault::kBadAnswer && bad_answers_ < kBeyondChance;
}

bool Health::Proven(TimePoint now) {
  if (!up()) return false;
  if (state_.ever_served || proven_at_ != TimePoint()) return true;
  Doubt(now - kProbeEvery, now);
  return false;
}

bool Health::Hesitates(TimePoint now) const {
  return waiting_ != 0 && now >= waiting_since_ + 100ms;
}

void Health::Tried(TimePoint now) {
  if (waiting_++ == 0) waiting_since_ = now;
  // One client finds out whether it is back; the others need not wait for it too.
  if (!up() && now >= state_.retry_at) state_.retry_at = now + BackOff(state_.failures);
}

bool Health::Served(TimePoint now) {
  state_.ever_served = true;
  bad_answers_ = 0;
  waiting_since_ = proven_at_ = now;
  if (up() || state_.fault == Fault::kFailedCheck) return false;
  Recover(now);
  return true;
}

void Health::Recover(TimePoint now) {
  state_.down = false;
  state_.since = now;
  state_.cause.clear();
}

void Health::Failed(TimePoint now, Fault fault, std::string_view cause) {
  if (!up() && state_.fault == Fault::kFailedCheck && fault != Fault::kFailedCheck) return;
  if (fault == Fault::kBadAnswer) ++bad_answers_;
  // Clients that fail together count as one failure.
  if (up() || now >= state_.failed_at + BackOff(state_.failures)) {
    const bool relapse = !up() || now < state_.since + 2s;
    state_.failures = relapse ? state_.failures + 1 : 1;
    state_.failed_at = now;
    state_.retry_at = now + BackOff(state_.failures);
  }
  if (up()) state_.since = now;
  if (up() || fault != state_.fault) state_.probes_see_fault = fault != Fault::kBadAnswer;
  if (fault == Fault::kFailedCheck) state_.retry_at = kNever;
  state_.down = true;
  state_.fault = fault;
  state_.cause = cause;
}

void Health::Ended(TimePoint now, int64_t sessions) {
  if (now >= ends_since_ + kTogether) {
    ends_since_ = now;
    ends_ = 0;
    sessions_then_ = sessions;
  }
  if (++ends_ < std::max<int64_t>(2, sessions_then_ / 2)) return;
  mass_end_at_ = now;
  // A backend that shuts down may close its sessions some time before its port.
  Doubt(now, now + 3s);
}

void Health::Doubt(TimePoint from, TimePoint until) {
  if (proven_at_ >= doubted_until_) doubted_from_ = from;
  doubted_until_ = std::max(doubted_until_, until);
}

Backends::Motive Health::MotiveAt(TimePoint ended) {
  using enum Backends::Motive;
  if (!up() || state_.since > ended) return kWentDown;
  if (proven_at_ >= ended + kProbeEvery)
    return mass_end_at_ + kTogether >= ended ? kEndedAll : kDecided;
  Doubt(ended, ended + kProbeEvery);
  return kUnknown;
}

TimePoint Health::NextProbe(Duration check_interval) const {
  TimePoint next = After(probed_at_, check_interval);
  if (!up()) return std::min(next, After(std::max(probed_at_, state_.since), kProbeEvery));
  if (proven_at_ >= doubted_until_) return next;
  return std::min(next, After(std::max({probed_at_, proven_at_, doubted_from_}), kProbeEvery));
}

void Health::ProbeEnded(TimePoint now, bool is_check, std::string_view failure) {
  probed_at_ = now;
  if (failure.empty()) {
    proven_at_ = now;
    if (!up() && state_.probes_see_fault) Recover(now);
  } else if (is_check || up()) {
    Failed(now, is_check ? Fault::kFailedCheck : Fault::kUnreachable, failure);
  } else {
    state_.probes_see_fault = true;
  }
}

}  // namespace idlegate
