#include "server/events/auth_hook.h"

#include <spdlog/spdlog.h>

#include "server/events/auth_messages.h"

namespace idlegate {
namespace {

// An admitted session may never open, so the oldest are forgotten.
constexpr size_t kMaxRemembered = 16384;
constexpr Duration kWarningInterval = std::chrono::seconds(10);

}  // namespace

void AuthHook::Ask(const AuthRequest& request, std::function<void(AuthAnswer)> done) {
  if (pending_bytes_ >= kMaxPendingBytes) {
    ++outcomes_[static_cast<size_t>(AuthOutcome::kOverloaded)];
    Warn(*request.listener, "too many clients are waiting for it");
    return done({});
  }
  std::string body = WriteAuthRequest(format_, request);
  const size_t cost = sizeof(Call) + body.size();
  pending_bytes_ += cost;
  ++pending_;
  Lane& lane = lanes_[request.listener->auth->url];
  // Newest first: if the hook falls behind, the oldest would time out whatever it answered.
  lane.waiting.push_front(
      {request.session, request.listener, std::move(done), loop_.Now(), std::move(body), cost});
  const auto call = lane.waiting.begin();
  call->deadline = std::make_unique<Alarm>(loop_, [this, call] {
    Warn(*call->listener, "no answer in time");
    Finish(call, AuthOutcome::kTimeout);
  });
  call->deadline->SetIn(request.listener->auth->timeout);
  StartNext(lane);
}

std::optional<TimePoint> AuthHook::TakeAskedAt(SessionId session) {
  const auto entry = asked_at_.extract(session);
  return entry ? std::optional(entry.mapped()) : std::nullopt;
}

void AuthHook::AddTo(EventStats& stats) const {
  stats.auth = outcomes_;
  stats.auth_pending = pending_;
}

void AuthHook::StartNext(Lane& lane) {
  if (lane.waiting.empty() || lane.running.size() == kMaxRunning) return;
  const auto call = lane.waiting.begin();
  lane.running.splice(lane.running.end(), lane.waiting, call);
  call->transfer = std::make_unique<Transfer>(
      curl_, call->listener->auth->url,
      [this, call](const Transfer::Outcome& outcome) { OnAnswer(call, outcome); });
  call->transfer->PostJson(std::move(call->body), {}, kOff);
}

void AuthHook::OnAnswer(Calls::iterator call, const Transfer::Outcome& outcome) {
  if (outcome.code == CURLE_OK && outcome.status / 100 == 4) {
    return Finish(call, AuthOutcome::kDenied);
  }
  std::string cause = outcome.Describe();
  const auto answer = outcome.succeeded() ? ReadAuthAnswer(outcome.body, cause) : std::nullopt;
  if (!answer) {
    Warn(*call->listener, cause);
    return Finish(call, AuthOutcome::kError);
  }
  if (call->listener->identity.duplicates == Duplicates::kReplace) {
    if (asked_at_.size() == kMaxRemembered) asked_at_.erase(asked_at_.begin());
    asked_at_[call->session] = call->asked;
  }
  Finish(call, AuthOutcome::kAdmitted, *answer);
}

void AuthHook::Finish(Calls::iterator call, AuthOutcome outcome, AuthAnswer answer) {
  ++outcomes_[static_cast<size_t>(outcome)];
  pending_bytes_ -= call->cost;
  --pending_;
  const auto done = std::move(call->done);
  Lane& lane = lanes_[call->listener->auth->url];
  (call->transfer ? lane.running : lane.waiting).erase(call);
  StartNext(lane);
  done(std::move(answer));
}

void AuthHook::Warn(const ListenerConfig& listener, std::string_view cause) {
  if (loop_.Now() < next_warning_) return;
  next_warning_ = loop_.Now() + kWarningInterval;
  spdlog::warn("the auth hook of {} failed, so clients are denied: {}", listener.name, cause);
}

}  // namespace idlegate
