#include "server/handoff/predecessor.h"

#include <spdlog/spdlog.h>

#include <utility>

namespace idlegate::handoff {
namespace {

constexpr auto kSinksCheckInterval = std::chrono::milliseconds(20);

}  // namespace

Predecessor::Predecessor(EventLoop& loop, PredecessorState state, Observer& observer,
                         SessionDirectory& local, std::function<void(Predecessor&)> on_end)
    : loop_(loop),
      observer_(observer),
      channel_(std::make_shared<MessageChannel>(
          loop, MessageSocket(UniqueFd(state.fd), state.version, state.unread, state.unsent))),
      remote_(loop, channel_, local, state.last_call),
      on_end_(std::move(on_end)),
      unanswered_claims_(std::make_shared<std::map<SessionId, Identity>>()) {
  for (SessionEvent& event : state.owed) owed_[event.session] = std::move(event);
}

Predecessor::~Predecessor() { Pause(); }

void Predecessor::Resume() {
  channel_->Resume(*this);
  // The old process takes no message until it is told.
  sinks_full_ = !observer_.MessagesFull();
  ReportSinks();
}

void Predecessor::Pause() {
  channel_->Pause();
  loop_.timer().DelTimeout(sinks_check_);
}

PredecessorState Predecessor::Export() const {
  const MessageSocket& socket = channel_->socket();
  PredecessorState state{.fd = socket.fd(),
                         .version = socket.version(),
                         .unsent = std::string(socket.unsent()),
                         .last_call = remote_.last_call()};
  // The next process reads these again, and answers them itself.
  std::vector<int> none;
  for (const auto& [session, identity] : *unanswered_claims_) {
    state.unread += Encode(ClaimCall{session, identity}, kFormatVersion, none);
  }
  state.unread += socket.unread();
  for (const auto& [session, event] : owed_) state.owed.push_back(event);
  return state;
}

void Predecessor::Drain(Duration over) { channel_->Send(DrainOrder{over}); }

void Predecessor::OnMessage(Message& message) {
  if (auto* batch = std::get_if<Events>(&message)) {
    OnEvents(batch->events);
  } else if (const auto* claim = std::get_if<ClaimCall>(&message)) {
    OnClaim(*claim);
  } else {
    remote_.Handle(message);
  }
}

void Predecessor::OnEvents(std::vector<SessionEvent>& events) {
  using Type = SessionEvent::Type;
  for (const SessionEvent& event : events) {
    if (event.type == Type::kOpen) {
      (owed_[event.session] = event).type = Type::kClose;
    } else if (event.type == Type::kClose || event.type == Type::kClaimDropped) {
      owed_.erase(event.session);
    }
  }
  observer_.Publish(events);
  ReportSinks();
}

void Predecessor::OnClaim(const ClaimCall& claim) {
  owed_[claim.session] = {.type = SessionEvent::Type::kClaimDropped,
                          .session = claim.session,
                          .identity = claim.identity};
  (*unanswered_claims_)[claim.session] = claim.identity;
  const auto answer = [this, session = claim.session,
                       weak = std::weak_ptr(unanswered_claims_)](bool granted) {
    const auto unanswered = weak.lock();
    if (!unanswered || unanswered->erase(session) == 0) return;
    if (!granted) owed_.erase(session);
    channel_->Send(ClaimAnswer{session, granted});
  };
  observer_.Claim(claim.session, claim.identity, [&loop = loop_, answer](bool granted) {
    loop.Post([answer, granted] { answer(granted); });
  });
}

void Predecessor::ReportSinks() {
  if (sinks_full_ != observer_.MessagesFull()) {
    sinks_full_ = !sinks_full_;
    channel_->Send(SinksFull{sinks_full_});
  }
  loop_.timer().DelTimeout(sinks_check_);
  if (!sinks_full_) return;
  sinks_check_ = loop_.timer().AddTimeout(kSinksCheckInterval, [this] { ReportSinks(); });
}

void Predecessor::OnEnd(const std::string& cause) {
  if (!owed_.empty()) {
    spdlog::warn("lost an old process and its {} sessions: {}", owed_.size(), cause);
    const TimePoint now = loop_.Now();
    std::vector<SessionEvent> events;
    for (auto& [session, event] : std::exchange(owed_, {})) {
      event.reason = CloseReason::kShutdown;
      event.duration = now - event.time;
      event.time = now;
      events.push_back(std::move(event));
    }
    observer_.Publish(events);
  }
  std::exchange(on_end_, nullptr)(*this);
}

}  // namespace idlegate::handoff
