#include "server/handoff/handover.h"

#include <spdlog/spdlog.h>
#include <sys/socket.h>

#include <utility>

#include "server/control/worker_pool.h"
#include "server/handoff/cross_process_directory.h"
#include "server/handoff/event_mapping.h"
#include "server/hub/event_hub.h"

namespace idlegate::handoff {
namespace {

using std::chrono::microseconds;
using std::chrono::seconds;

// For a step during which the clients are served.
constexpr Duration kServingPatience = seconds(10);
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
    const bool own_fault = step_ == Step::kSinksSettle || step_ == Step::kWorkersStop;
    Abort(own_fault ? "the running gateway could not pause" : "the new process took too long");
  });
}

void Handover::OnMessage(Message& message) {
  if (step_ == Step::kHello) {
    SendOffer(Expect<Hello>(message));
  } else if (step_ == Step::kPrepared) {
    Expect<Prepared>(message);
    SettleSinks();
  } else {
    Expect<Holding>(message);
    if (step_ != Step::kHolding) throw Error("a message came out of turn");
    SendCommit();
  }
}

void Handover::SendOffer(const Hello& hello) {
  if (hello.newest_version < kFormatVersion) {
    throw Error(fmt::format("the new process cannot read version {} of the handoff format",
                            kFormatVersion));
  }
  if (const std::string_view obstacle = hooks_.obstacle(); !obstacle.empty()) {
    throw Error(std::string(obstacle));
  }
  spdlog::info("a takeover by process {} begins", peer_.pid);
  Enter(Step::kPrepared, kServingPatience);
  channel_->Send(Offer{.now = parts_.loop.Now(),
                       .connections = static_cast<uint64_t>(parts_.workers.Stats().connections),
                       .ticket_keys = parts_.workers.ticket_keys(),
                       .listeners = parts_.workers.ListeningSockets(),
                       .admin = hooks_.admin_socket(),
                       .handoff_fd = listener_.get(),
                       .history = EncodeHistory(parts_.events.ExportHistory())});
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
  parts_.directory.Pause();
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
  WorkerPoolSnapshot workers = parts_.workers.Export();
  moving_ = workers.moving.size();
  staying_ = workers.staying.size();
  std::vector<PredecessorState> predecessors = parts_.directory.Export();
  const bool any_stay =
      !predecessors.empty() || std::cmp_greater(parts_.workers.Stats().connections, moving_);
  channel_->Send(State{.next_id = workers.next_id,
                       .sessions = std::move(workers.moving),
                       .owed = ClosesOwedFor(workers.staying, parts_.loop.Now()),
                       .predecessors = std::move(predecessors),
                       .events = EncodeEvents(parts_.events.Export()),
                       .close_reasons = any_stay ? AllCloseReasons() : std::vector<CloseReason>()});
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
  successor_.emplace(parts_.loop, std::exchange(channel_, nullptr), parts_.workers, hooks_.link);
  parts_.workers.Forget();
  parts_.events.Retire(*successor_);
  parts_.directory.Retire(successor_->sessions());
  parts_.workers.Thaw();
  spdlog::info("handed {} connections over after a pause of {} ms; {} TLS sessions stay", moving_,
               pause / std::chrono::milliseconds(1), staying_);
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
  if (step_ >= Step::kWorkersStop) {
    parts_.directory.Resume();
    hooks_.paused(false);
  }
  // Workers that are still stopping are started again once they have stopped.
  if (step_ != Step::kWorkersStop) AwaitCaller();
}

void Handover::Flush(std::function<void()> done) {
  if (!successor_) return done();
  // The command that closed the last session may still have its answer on the way.
  parts_.workers.RollCall([this, done = std::move(done)] { successor_->Flush(done); });
}

}  // namespace idlegate::handoff
