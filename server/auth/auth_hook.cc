#include "server/auth/auth_hook.h"

#include <spdlog/spdlog.h>

#include "server/auth/auth_messages.h"

namespace idlegate {
namespace {

constexpr Duration kWarningInterval = std::chrono::seconds(10);
// A reload may have removed the hook, whose name would be looked up for ever.
constexpr Duration kUnusedLaneLife = std::chrono::minutes(2);

}  // namespace

void AuthHook::Ask(const AuthRequest& request, std::function<void(AuthAnswer)> done) {
  const auto refuse = [&](AuthOutcome outcome, std::string_view cause) {
    ++outcomes_[static_cast<size_t>(outcome)];
    Warn(*request.listener, cause);
    done({.rejection = {Rejection::Kind::kHookFailed}});
  };
  if (pending_bytes_ >= kMaxPendingBytes) {
    return refuse(AuthOutcome::kOverloaded, "too many clients are waiting for it");
  }
  Lane* lane = nullptr;
  try {
    lane = &LaneFor(*request.listener->auth);
  } catch (const std::runtime_error& error) {
    return refuse(AuthOutcome::kError, error.what());
  }
  std::string body = WriteAuthRequest(format_, request);
  const size_t cost = sizeof(Call) + body.size();
  pending_bytes_ += cost;
  ++pending_;
  lane->unused.Cancel();
  // Newest first: if the hook falls behind, the oldest would time out whatever it answered.
  lane->waiting.push_front({request.listener, std::move(done), loop_.Now(), std::move(body), cost});
  const auto call = lane->waiting.begin();
  call->waiting_limit = std::make_unique<Alarm>(loop_, [this, lane, call] {
    Warn(*call->listener, "no answer in time");
    Finish(*lane, call, AuthOutcome::kTimeout);
  });
  call->waiting_limit->SetIn(request.listener->auth->timeout);
  StartNext(*lane);
}

AuthHook::Lane& AuthHook::LaneFor(const AuthConfig& auth) {
  const LaneKey key(auth.url, auth.tls);
  if (const auto known = lanes_.find(key); known != lanes_.end()) return known->second;
  if (!thread_) thread_.emplace("auth");
  return lanes_.try_emplace(key, loop_, *thread_, auth, [this, key] { lanes_.erase(key); })
      .first->second;
}

void AuthHook::StartNext(Lane& lane) {
  if (lane.waiting.empty() || lane.running.size() == kMaxRunning) return;
  const auto call = lane.waiting.begin();
  lane.running.splice(lane.running.end(), lane.waiting, call);
  call->waiting_limit = nullptr;
  const Duration waited = loop_.Now() - call->asked;
  lane.client.Post([body = std::move(call->body)]() mutable { return HttpPost{std::move(body)}; },
                   call->listener->auth->timeout - waited,
                   [this, &lane, call](const HttpAnswer& answer) { OnAnswer(lane, call, answer); });
}

void AuthHook::OnAnswer(Lane& lane, Calls::iterator call, const HttpAnswer& reply) {
  if (reply.status / 100 == 4) {
    return Finish(lane, call, AuthOutcome::kDenied, ReadAuthDenial(reply.status, reply.challenge));
  }
  std::string cause = reply.Describe();
  const auto answer = reply.succeeded() ? ReadAuthAnswer(reply.body, cause) : std::nullopt;
  if (!answer) {
    Warn(*call->listener, cause);
    return Finish(lane, call, reply.timed_out ? AuthOutcome::kTimeout : AuthOutcome::kError);
  }
  Finish(lane, call, AuthOutcome::kAdmitted, *answer);
}

void AuthHook::Finish(Lane& lane, Calls::iterator call, AuthOutcome outcome, AuthAnswer answer) {
  ++outcomes_[static_cast<size_t>(outcome)];
  if (outcome > AuthOutcome::kDenied) answer.rejection.kind = Rejection::Kind::kHookFailed;
  pending_bytes_ -= call->cost;
  --pending_;
  const auto done = std::move(call->done);
  (call->waiting_limit ? lane.waiting : lane.running).erase(call);
  StartNext(lane);
  if (lane.running.empty()) lane.unused.SetIn(kUnusedLaneLife);
  done(std::move(answer));
}

void AuthHook::Warn(const ListenerConfig& listener, std::string_view cause) {
  if (loop_.Now() < next_warning_) return;
  next_warning_ = loop_.Now() + kWarningInterval;
  spdlog::warn("the auth hook of {} failed, so clients are denied: {}", listener.label(), cause);
}

}  // namespace idlegate
