#include "server/handoff/handover.h"

#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <utility>

#include "server/control/worker_pool.h"
#include "server/handoff/event_mapping.h"
#include "server/handoff/old_processes.h"
#include "server/hub/event_hub.h"

namespace idlegate::handoff {
namespace {

using std::chrono::microseconds;
using std::chrono::seconds;

// For a step during which the clients are served.
constexpr Duration kServingPatience = seconds(10);
// A process that this one took over must exit first, and is hurried to fit that step.
constexpr Duration kHurriedDrain = seconds(5);
constexpr Duration kAcceptRetryDelay = seconds(1);

// A new process that hangs now keeps every client waiting, so it gets little more than it needs.
Duration PausedPatience(size_t sessions, size_t unsent_bytes) {
  return seconds(2) + microseconds(100) * sessions + microseconds(unsent_bytes / 50);
}

std::vector<SessionEvent> ClosesOwedFor(const std::vector<SessionInfo>& sessions, TimePoint now) {
  std::vector<SessionEvent> events;
  events.reserve(sessions.size());
  for (const SessionInfo& session : sessions) {
    events.push_back({.type = SessionEvent::Type::kClose,
                      .address = session.address,
                      .session = session.id,
                      .time = now - session.age,
                      .listener = session.listener,
                      .identity = session.identity,
                      .bytes_in = session.bytes_in,
                      .bytes_out = session.bytes_out});
  }
  return events;
}

std::vector<CloseReason> AllCloseReasons() {
  std::vector<CloseReason> reasons(kCloseReasonNames.size());
  for (size_t i = 0; i < reasons.size(); ++i) reasons[i] = static_cast<CloseReason>(i);
  return reasons;
}

}  // namespace

Handover::Handover(const Parts& parts, std::string path, UniqueFd listener, Hooks hooks)
    : parts_(parts),
      path_(std::move(path)),
      listener_(std::move(listener)),
      hooks_(std::move(hooks)) {
  AwaitCaller();
}

Handover::~Handover() {
  parts_.loop.timer().DelTimeout(timeout_);
  if (!listener_) return;
  parts_.loop.Unwatch(listener_.get());
  unlink(path_.c_str());
}

void Handover::AwaitCaller() {
  step_ = Step::kIdle;
  parts_.loop.Watch(listener_.get(), EPOLLIN, [this](uint32_t) { Accept(); });
}

void Handover::Accept() {
  parts_.loop.Unwatch(listener_.get());
  UniqueFd fd(accept4(listener_.get(), nullptr, nullptr, SOCK_NONBLOCK | SOCK_CLOEXEC));
  if (!fd) {
    timeout_ = parts_.loop.timer().AddTimeout(kAcceptRetryDelay, [this] { AwaitCaller(); });
    return;
  }
  ++attempt_;
  peer_ = PeerOf(fd.get());
  channel_ = std::make_shared<MessageChannel>(parts_.loop, MessageSocket(std::move(fd)));
  channel_->Resume(*this);
  Enter(Step::kHello, kServingPatience);
  if (!peer_.is_same_user_or_root()) {
    Abort(fmt::format("user {} may not take this gateway over", peer_.user));
  }
}

void Handover::Enter(Step step, Duration patience) {
  step_ = step;
  parts_.loop.timer().DelTimeout(timeout_);
  timeout_ = parts_.loop.timer().AddTimeout(patience, [this] {
    const bool own_fault =
        step_ == Step::kOlderExits || step_ == Step::kSinksSettle || step_ == Step::kWorkersStop;
    Abort(own_fault ? "the running gateway could not pause" : "the new process took too long");
  });
}

void Handover::OnMessage(Message& message) {
  if (step_ == Step::kHello) {
    Greet(Expect<Hello>(message));
  } else if (step_ == Step::kPrepared) {
    Expect<Prepared>(message);
    SettleSinks();
  } else {
    Expect<Holding>(message);
    if (step_ != Step::kHolding) throw Error("a message came out of turn");
    SendCommit();
  }
}

void Handover::Greet(const Hello& hello) {
  if (hello.newest_version < kFormatVersion) {
    throw Error(fmt::format("the new process cannot read version {} of the handoff format",
                            kFormatVersion));
  }
  if (const std::string_view obstacle = hooks_.obstacle(); !obstacle.empty()) {
    throw Error(std::string(obstacle));
  }
  spdlog::info("a takeover by process {} begins", peer_.pid);
  Enter(Step::kOlderExits, kServingPatience);
  parts_.old_processes.Drain(kHurriedDrain, [this, attempt = attempt_] {
    if (attempt == attempt_ && under_way()) SendOffer();
  });
}

void Handover::SendOffer() try {
  Enter(Step::kPrepared, kServingPatience);
  channel_->Send(Offer{.now = parts_.loop.Now(),
                       .connections = static_cast<uint64_t>(parts_.workers.Stats().connections),
                       .ticket_keys = parts_.workers.ticket_keys(),
                       .listeners = parts_.workers.ListeningSockets(),
                       .admin = hooks_.admin_socket(),
                       .handoff_fd = listener_.get(),
                       .history = EncodeHistory(parts_.events.ExportHistory())});
} catch (const std::exception& error) {
  Abort(error.what());
}

void Handover::SettleSinks() {
  Enter(Step::kSinksSettle, kServingPatience);
  parts_.events.Freeze([this, attempt = attempt_] {
    if (attempt == attempt_ && step_ == Step::kSinksSettle) StopWorkers();
  });
}

void Handover::StopWorkers() {
  Enter(Step::kWorkersStop, kServingPatience);
  paused_at_ = parts_.loop.Now();
  hooks_.paused(true);
  parts_.workers.Freeze([this] {
    if (!under_way()) {
      parts_.workers.Thaw();
      return AwaitCaller();
    }
    step_ = Step::kHolding;
    try {
      SendState();
    } catch (const std::exception& error) {
      Abort(error.what());
    }
  });
}

void Handover::SendState() {
  // The last events may replace sessions, which the workers' snapshot must then show.
  std::string events = EncodeEvents(parts_.events.Export());
  WorkerPoolSnapshot workers = parts_.workers.Export();
  moving_ = workers.moving.size();
  staying_ = workers.staying.size();
  const bool any_stay = std::cmp_greater(parts_.workers.Stats().connections, moving_);
  channel_->Send(State{.next_id = workers.next_id,
                       .sessions = std::move(workers.moving),
                       .owed = ClosesOwedFor(workers.staying, parts_.loop.Now()),
                       .events = std::move(events),
                       .close_reasons = any_stay ? AllCloseReasons() : std::vector<CloseReason>(),
                       .pools = std::move(workers.pools)});
  Enter(Step::kHolding, PausedPatience(moving_ + staying_, channel_->backlog()));
}

void Handover::SendCommit() {
  channel_->Send(Commit{});
  // A message this small is written whole or not at all, and only a written one counts.
  if (channel_->socket().broken() || channel_->backlog() != 0)
    throw Error("the other process hung up");
  const Duration pause = parts_.loop.Now() - paused_at_;
  parts_.loop.timer().DelTimeout(timeout_);
  listener_ = {};
  forwarder_.emplace(std::exchange(channel_, nullptr), hooks_.hasten);
  parts_.workers.Forget();
  parts_.events.Retire(*forwarder_);
  parts_.workers.Thaw();
  spdlog::info("handed {} connections over after a pause of {} ms; {} sessions cannot move",
               moving_, pause / std::chrono::milliseconds(1), staying_);
  hooks_.committed(peer_.pid);
}

void Handover::Abort(const std::string& cause) {
  if (!under_way()) return;
  parts_.loop.timer().DelTimeout(timeout_);
  const auto channel = std::exchange(channel_, nullptr);
  channel->Abandon(cause);
  spdlog::warn("the takeover by process {} is off, and this one carries on: {}", peer_.pid, cause);

  if (step_ >= Step::kSinksSettle) parts_.events.Resume();
  if (step_ == Step::kHolding) parts_.workers.Thaw();
  if (step_ >= Step::kWorkersStop) hooks_.paused(false);
  // Workers that are still stopping are started again once they have stopped.
  if (step_ != Step::kWorkersStop) AwaitCaller();
}

void Handover::Flush(std::function<void()> done) {
  forwarder_ ? forwarder_->Flush(std::move(done)) : done();
}

}  // namespace idlegate::handoff
