#include "server/hub/event_hub.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "server/events/redis/redis_sink.h"
#include "server/events/stdout_sink.h"
#include "server/events/webhook_sink.h"

namespace idlegate {
namespace {

constexpr Duration kLongestFreeze = std::chrono::seconds(2);
constexpr Duration kLongestContest = std::chrono::seconds(5);
constexpr Duration kClaimRetry = std::chrono::milliseconds(50);
// The inbox holds this many bytes of messages, which the loop takes in one turn.
constexpr int64_t kMaxInboxBytes = int64_t{1} << 20;
// After a burst of this size, the heap is trimmed once no event has come for kLull.
constexpr uint64_t kBurstBytes = uint64_t{192} << 10;
constexpr Duration kLull = std::chrono::milliseconds(200);

}  // namespace

EventHub::EventHub(EventLoop& loop, const Config& config, int out_fd)
    : loop_(loop), format_(loop, config.node), log_(loop, format_, config, [this] { Settle(); }) {
  const EventsConfig& events = config.events;
  const Sink::Context context{loop, format_, log_, [this] { Settle(); }};
  if (events.redis) {
    sinks_.push_back(std::make_unique<RedisSink>(context, *events.redis));
    store_.emplace(loop, format_, *events.redis, log_, presence_,
                   ClusterStore::Handlers{context.on_progress, [this](std::string_view message) {
                                            cluster_->OnMessage(message);
                                          }});
    cluster_.emplace(loop, format_, log_, local_, *store_);
  }
  if (events.webhook) sinks_.push_back(std::make_unique<WebhookSink>(context, *events.webhook));
  const bool messages_taken =
      events.redis || (events.webhook && events.webhook->types.Has(EventType::kMessage));
  if (events.to_stdout) {
    sinks_.push_back(
        std::make_unique<StdoutSink>(context, out_fd, events.stdout_types, !messages_taken));
  }
  Configure(config);
}

EventHub::~EventHub() = default;

void EventHub::Configure(const Config& config) {
  has_messages_ = config.Publishes();
  ready_ = Obstacle().empty();
}

void EventHub::Start(SessionDirectory& sessions) {
  local_.set_sessions(sessions);
  if (!imported_) {
    log_.Open();
    body_.clear();
    format_.StartBody(EventType::kStart, loop_.Now(), body_);
    log_.Append(EventType::kStart, body_);
  }
  Resume();
}

void EventHub::Flush(TimePoint deadline, std::function<void()> done) {
  on_flushed_ = std::move(done);
  inbox_.Drain();
  if (successor_ != nullptr) return flush_deadline_.SetAt(loop_.Now());
  flush_deadline_.SetAt(deadline);
  store_ ? store_->BeginFlush() : presence_.EndGraces();
  for (const auto& sink : sinks_) sink->BeginFlush();
  settle_.SetAt(loop_.Now());
}

uint64_t EventHub::Finish() {
  if (successor_ != nullptr) return 0;
  inbox_.Drain();
  const uint64_t lost = log_.Finish();
  const bool stored = log_.storage().durable() && log_.storage().trouble().empty();
  for (const auto& sink : sinks_) {
    if (sink->flushed()) continue;
    spdlog::warn("exiting with {} events that {} has not taken{}", sink->Stats().queued_events,
                 sink->name(), stored ? "; they are kept for the next start" : "");
  }
  if (store_ && !store_->flushed())
    spdlog::warn("exiting with changes of presence that Redis has not taken");
  return lost;
}

void EventHub::Follow(std::function<void()> on_events) {
  follower_ = std::move(on_events);
  log_.set_followed(follower_ != nullptr);
  if (!settle_.armed()) settle_.SetAt(loop_.Now());
}

PresenceDirectory& EventHub::presence() {
  if (cluster_) return *cluster_;
  return local_;
}

EventStats EventHub::Stats() const {
  const uint64_t floor = log_.HistoryFloor();
  EventStats stats{.events = log_.counts(),
                   .inbox_events = inbox_.size(),
                   .history_events = log_.last_seq() - floor,
                   .history_bytes = log_.HistoryBytes(),
                   .log_bytes = log_.index().bytes(),
                   .identities = presence_.size(),
                   .messages_full = !log_.Obstacle().empty()};
  for (const auto& sink : sinks_) stats.sinks.push_back(sink->Stats());
  if (store_) store_->AddTo(stats.sinks.front());
  if (auth_) {
    stats.auth = auth_->outcomes();
    stats.auth_pending = auth_->pending();
  }
  return stats;
}

void EventHub::Freeze(std::function<void()> done) {
  frozen_ = true;
  on_frozen_ = std::move(done);
  freeze_deadline_.SetIn(kLongestFreeze);
  settle_.SetAt(loop_.Now());
}

EventState EventHub::Export() {
  inbox_.Drain();
  inbox_.Close();
  presence_.StopGraces();
  EventState state{.origin = *format_.own_origin()};
  for (const auto& sink : sinks_) state.sinks[std::string(sink->name())] = sink->Pause();
  if (store_) state.cluster = store_->Export();
  state.log = log_.Export();
  state.presence = presence_.Export();
  return state;
}

void EventHub::Resume() {
  frozen_ = false;
  on_frozen_ = nullptr;
  freeze_deadline_.Cancel();
  log_.Start();
  presence_.RunGraces();
  OpenInbox();
  Settle();
}

void EventHub::Retire(Observer& successor) {
  successor_ = &successor;
  if (store_) store_->Stop();
  log_.storage().Detach();
  OpenInbox();
}

void EventHub::Import(EventState state) {
  imported_ = true;
  // A second container has another host name, and consumers must see nothing happen.
  if (state.origin.node != format_.node()) {
    spdlog::info("this node keeps the name {} until a restart", state.origin.node);
  }
  format_.SetOrigin(state.origin.node, state.origin.boot);
  log_.Import(std::move(state.log));
  for (const auto& sink : sinks_) {
    const auto given = state.sinks.find(sink->name());
    if (given != state.sinks.end()) sink->Resume(given->second);
  }
  if (store_) state.cluster ? store_->Import(std::move(*state.cluster)) : store_->JoinLate();
  presence_.Import(std::move(state.presence));
}

void EventHub::Publish(std::vector<SessionEvent>& events) { inbox_.Push(events); }

bool EventHub::MessagesFull() const {
  const auto gathering = static_cast<int64_t>(inbox_.message_bytes());
  if (const Observer* successor = successor_)
    return gathering >= kMaxInboxBytes || successor->MessagesFull();
  return gathering >= room_.load(std::memory_order_relaxed);
}

bool EventHub::LastMessagesFull() const {
  const auto gathering = static_cast<int64_t>(inbox_.message_bytes());
  if (const Observer* successor = successor_)
    return gathering >= 2 * kMaxInboxBytes || successor->LastMessagesFull();
  return gathering >= room_for_last_;
}

// FormatSessionId() is for this loop's thread alone. The boot is fixed before the workers start.
std::string EventHub::SessionName(SessionId id) const { return fmt::format("{}-{:x}", boot(), id); }

void EventHub::Authorize(AuthRequest request, std::function<void(AuthAnswer)> done) {
  loop_.Post([this, request = std::move(request), done = std::move(done)]() mutable {
    if (!auth_) auth_.emplace(loop_, format_);
    auth_->Ask(request, std::move(done));
  });
}

void EventHub::Claim(SessionId session, Identity identity, std::function<void(bool)> done) {
  loop_.Post([this, session, identity = std::move(identity), done = std::move(done)]() mutable {
    TryClaim(session, identity, loop_.Now() + kLongestContest, std::move(done));
  });
}

// A client that a broker is about to reject must not get the rightful one refused.
void EventHub::TryClaim(SessionId session, const Identity& identity, TimePoint until,
                        std::function<void(bool)> done) {
  const auto again = [=, this] { TryClaim(session, identity, until, done); };
  if (!inbox_.open()) return early_claims_.push_back(again);
  inbox_.Drain();
  if (Observer* successor = successor_) return successor->Claim(session, identity, std::move(done));
  const auto conclude = [=, this](ClaimOutcome outcome) {
    if (outcome != ClaimOutcome::kGranted) presence_.DropClaim(session, identity);
    if (outcome != ClaimOutcome::kContested || loop_.Now() >= until) {
      return done(outcome == ClaimOutcome::kGranted);
    }
    loop_.timer().AddTimeout(loop_.Now() + kClaimRetry, again);
  };
  const ClaimOutcome here = presence_.Claim(session, identity);
  if (here == ClaimOutcome::kTaken &&
      held_by_old_process_(presence_.Find(identity.text(), 1)->sessions.front())) {
    return conclude(ClaimOutcome::kContested);
  }
  if (here != ClaimOutcome::kGranted || !cluster_) return conclude(here);
  cluster_->Claim(identity, conclude);
}

void EventHub::OnChange(Presence::Change change, const Identity& identity, TimePoint time,
                        std::string_view details) {
  if (!settle_.armed()) settle_.SetAt(loop_.Now());
  if (store_) return store_->changes().Push(change, identity, time, details);
  if (change == Presence::Change::kChanged) return;
  const auto type = change == Presence::Change::kArrived ? EventType::kOnline : EventType::kOffline;
  body_.clear();
  format_.StartBody(type, time, body_).Members(details);
  log_.Append(type, body_);
}

void EventHub::Take(std::vector<SessionEvent>& events) {
  if (Observer* successor = successor_) return successor->Publish(events);
  format_.SyncClock();
  for (SessionEvent& event : events) Apply(event);
  Settle();
}

void EventHub::Apply(SessionEvent& event) {
  const bool named = !event.identity.empty();
  session_.clear();
  if (event.type != SessionEvent::Type::kClaimDropped) format_.WriteSession(event, session_);
  switch (event.type) {
    case SessionEvent::Type::kOpen:
      log_.Append(EventType::kOpen, BodyOf(EventType::kOpen, event));
      if (named && event.reached()) presence_.Open(event, session_);
      break;
    case SessionEvent::Type::kMessage:
      log_.AppendMessage(BodyOf(EventType::kMessage, event), std::move(event.payload));
      break;
    case SessionEvent::Type::kReconnect:
      log_.Append(EventType::kReconnect, BodyOf(EventType::kReconnect, event));
      break;
    case SessionEvent::Type::kClose:
      log_.Append(EventType::kClose, BodyOf(EventType::kClose, event));
      [[fallthrough]];
    case SessionEvent::Type::kClientFinished:
      if (named) presence_.Close(event, session_);
      break;
    case SessionEvent::Type::kClaimDropped:
      if (presence_.DropClaim(event.session, event.identity) && cluster_) {
        cluster_->DropClaim(event.identity);
      }
      break;
  }
}

const std::string& EventHub::BodyOf(EventType type, const SessionEvent& event) {
  body_.clear();
  format_.WriteBody(type, event, session_, body_);
  return body_;
}

void EventHub::Settle() {
  settle_.Cancel();
  // From Export() on, the state is the next process's.
  if (!inbox_.open() || successor_ != nullptr) return;
  if (store_ && !frozen_) store_->Pump();
  for (const auto& sink : sinks_) {
    if (!frozen_ || sink->interruptible()) sink->Pump();
  }
  const uint64_t bytes_before = log_.index().bytes();
  log_.Settle();
  const EventLog::Room room = log_.room();
  room_ = std::min(room.usual, kMaxInboxBytes);
  room_for_last_ = std::min(room.last_messages, 2 * kMaxInboxBytes);
  ready_ = Obstacle().empty();

  const uint64_t fresh = log_.index().end() - std::exchange(settled_position_, log_.index().end());
  untrimmed_bytes_ += fresh + bytes_before - std::min(bytes_before, log_.index().bytes());
  if (untrimmed_bytes_ >= kBurstBytes) trim_.SetIn(kLull);
  // The follower is copied, since it may unset itself.
  if (const auto follower = follower_; follower && fresh != 0) follower();
  // The callbacks run from alarms, so that they never re-enter the hub.
  if (on_frozen_ && std::ranges::none_of(sinks_, &Sink::busy) && !(store_ && store_->busy())) {
    freeze_deadline_.SetAt(loop_.Now());
  }
  if (on_flushed_ && std::ranges::all_of(sinks_, &Sink::flushed) &&
      (!store_ || store_->flushed())) {
    flush_deadline_.SetAt(loop_.Now());
  }
}

void EventHub::OpenInbox() {
  inbox_.Open();
  for (const auto& claim : std::exchange(early_claims_, {})) claim();
}

}  // namespace idlegate
