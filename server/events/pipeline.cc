#include "server/events/pipeline.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "server/events/stdout_sink.h"
#include "server/events/webhook_sink.h"

namespace idlegate {
namespace {

constexpr uint64_t kEventStateVersion = 1;
constexpr Duration kLongestFreeze = std::chrono::seconds(2);
constexpr Duration kLongestContest = std::chrono::seconds(5);
constexpr Duration kClaimRetry = std::chrono::milliseconds(50);
// The allocator keeps what a burst of this size used, until it is asked in a lull.
constexpr size_t kBurstEvents = 1000;
constexpr size_t kBurstBytes = size_t{1} << 20;
constexpr Duration kLull = std::chrono::milliseconds(200);

Decoder OpenState(std::string_view state) {
  Decoder in(state);
  if (const uint64_t version = in.Number(); version != kEventStateVersion) {
    throw std::runtime_error("event data has the unknown version " + std::to_string(version));
  }
  return in;
}

}  // namespace

Pipeline::Pipeline(EventLoop& loop, const Config& config, int out_fd)
    : loop_(loop),
      history_(config.events.history),
      format_(loop, config.node),
      journal_(format_, history_),
      presence_(loop, format_, *this),
      local_(format_, journal_, presence_),
      inbox_(loop, [this](std::vector<SessionEvent>& events) { Take(events); }),
      settle_(loop, [this] { Settle(); }),
      trim_(loop,
            [this] {
              untrimmed_events_ = 0;
              std::string().swap(body_);
              trimmer_.Request();
            }),
      flush_deadline_(loop, [this] { EndFlush(); }),
      freeze_deadline_(loop, [this] { EndFreeze(); }) {
  const EventsConfig& events = config.events;
  const Sink::Context context{loop, format_, [this] { Settle(); }};
  if (events.redis) {
    auto redis = std::make_unique<RedisSink>(
        context, *events.redis, journal_, presence_,
        [this](std::string_view message) { cluster_->OnMessage(message); });
    redis_ = redis.get();
    sinks_.push_back(std::move(redis));
    cluster_.emplace(loop, format_, journal_, local_, *redis_);
  }
  if (events.webhook) sinks_.push_back(std::make_unique<WebhookSink>(context, *events.webhook));
  if (events.to_stdout) {
    sinks_.push_back(std::make_unique<StdoutSink>(context, out_fd, sinks_.empty()));
  }
  for (const auto& sink : sinks_) journal_.AddBacklog(sink->backlog());
}

Pipeline::~Pipeline() = default;

void Pipeline::Start(SessionDirectory& sessions) {
  local_.set_sessions(sessions);
  if (!imported_) {
    std::string body;
    format_.StartBody(EventType::kStart, loop_.Now(), body);
    journal_.Append(EventType::kStart, body);
  }
  Resume();
}

void Pipeline::Flush(TimePoint deadline, std::function<void()> done) {
  on_flushed_ = std::move(done);
  inbox_.Drain();
  if (successor_ != nullptr) return flush_deadline_.SetAt(loop_.Now());
  flush_deadline_.SetAt(deadline);
  if (redis_ == nullptr) presence_.EndGraces();
  for (const auto& sink : sinks_) sink->BeginFlush();
  settle_.SetAt(loop_.Now());
}

void Pipeline::Follow(std::function<void()> on_events) {
  follower_ = std::move(on_events);
  journal_.history().set_max_events(std::max(history_, follower_ ? kFollowedEvents : 0));
}

std::string Pipeline::ExportHistory() {
  sent_ahead_ = journal_.last_seq();
  Encoder out;
  out.Reserve(journal_.history().bytes() / 4 * 5);
  journal_.history().Export(0, out.Number(kEventStateVersion));
  return out.Take();
}

void Pipeline::Freeze(std::function<void()> done) {
  frozen_ = true;
  on_frozen_ = std::move(done);
  freeze_deadline_.SetIn(kLongestFreeze);
  settle_.SetAt(loop_.Now());
}

std::string Pipeline::Export() {
  inbox_.Drain();
  inbox_.Close();
  presence_.StopGraces();
  Encoder out;
  out.Number(kEventStateVersion).Text(format_.node()).Text(format_.boot()).Number(sinks_.size());
  for (const auto& sink : sinks_) {
    Encoder part;
    sink->Export(part);
    out.Text(sink->name()).Text(part.Take());
  }
  journal_.Export(sent_ahead_, out);
  presence_.Export(out);
  return out.Take();
}

void Pipeline::Resume() {
  frozen_ = false;
  sent_ahead_ = 0;
  on_frozen_ = nullptr;
  freeze_deadline_.Cancel();
  presence_.RunGraces();
  OpenInbox();
  Settle();
}

void Pipeline::Retire(Observer& successor) {
  successor_ = &successor;
  if (redis_ != nullptr) redis_->Stop();
  OpenInbox();
}

void Pipeline::ImportHistory(std::string_view history) {
  Decoder in = OpenState(history);
  journal_.history().Import(in);
}

void Pipeline::Import(std::string_view state) {
  Decoder in = OpenState(state);
  imported_ = true;
  // A second container has another host name, and consumers must see nothing happen.
  const std::string node(in.Text());
  if (node != format_.node()) spdlog::info("this node keeps the name {} until a restart", node);
  format_.SetOrigin(node, std::string(in.Text()));
  bool had_redis = false;
  for (uint64_t left = in.Number(); left > 0; --left) {
    const auto sink = std::ranges::find(sinks_, in.Text(), &Sink::name);
    Decoder part(in.Text());
    // The new configuration may no longer have it.
    if (sink == sinks_.end()) continue;
    (*sink)->Import(part);
    had_redis = had_redis || sink->get() == redis_;
  }
  journal_.Import(in);
  presence_.Import(in);
  if (redis_ != nullptr && !had_redis) redis_->JoinLate();
}

void Pipeline::Authorize(const AuthRequest& request, std::function<void(AuthAnswer)> done) {
  if (!auth_) auth_.emplace(loop_, format_);
  auth_->Ask(request, std::move(done));
}

void Pipeline::Claim(SessionId session, const Identity& identity, std::function<void(bool)> done) {
  TryClaim(session, identity, loop_.Now() + kLongestContest, std::move(done));
}

// A client that a broker is about to reject must not get the rightful one refused.
void Pipeline::TryClaim(SessionId session, const Identity& identity, TimePoint until,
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
  if (here != ClaimOutcome::kGranted || !cluster_) return conclude(here);
  cluster_->Claim(identity, conclude);
}

bool Pipeline::MessagesFull() const {
  const size_t gathering = inbox_.message_bytes();
  if (const Observer* successor = successor_) {
    return gathering >= kMaxMessageBytes || successor->MessagesFull();
  }
  return gathering + message_bytes_ >= kMaxMessageBytes;
}

PresenceDirectory& Pipeline::directory() {
  if (cluster_) return *cluster_;
  return local_;
}

EventStats Pipeline::Stats() {
  EventStats stats{.events = journal_.counts(),
                   .inbox_events = inbox_.size(),
                   .history_events = journal_.history().size(),
                   .history_bytes = journal_.history().bytes(),
                   .identities = presence_.size(),
                   .messages_full = MessagesFull()};
  for (const auto& sink : sinks_) stats.sinks.push_back(sink->Stats());
  if (auth_) auth_->AddTo(stats);
  return stats;
}

void Pipeline::OnChange(Presence::Change change, const Identity& identity, TimePoint time,
                        std::string_view details) {
  if (!settle_.armed()) settle_.SetAt(loop_.Now());
  if (redis_ != nullptr) return redis_->changes().Push(change, identity, time, details);
  if (change == Presence::Change::kChanged) return;
  const auto type = change == Presence::Change::kArrived ? EventType::kOnline : EventType::kOffline;
  body_.clear();
  format_.StartBody(type, time, body_).Members(details);
  journal_.Append(type, body_);
}

void Pipeline::OnReplaced(SessionId session) { local_.CloseAsReplaced(session); }

void Pipeline::Take(std::vector<SessionEvent>& events) {
  if (Observer* successor = successor_) return successor->Publish(events);
  format_.SyncClock();
  for (const SessionEvent& event : events) Apply(event);
  Settle();
}

void Pipeline::Apply(const SessionEvent& event) {
  const bool named = !event.identity.empty();
  switch (event.type) {
    case SessionEvent::Type::kOpen:
      Report(EventType::kOpen, event);
      if (named && event.reached()) presence_.Open(event);
      break;
    case SessionEvent::Type::kMessage:
      Report(EventType::kMessage, event);
      break;
    case SessionEvent::Type::kClose:
      Report(EventType::kClose, event);
      [[fallthrough]];
    case SessionEvent::Type::kClientFinished:
      if (named) presence_.Close(event);
      break;
    case SessionEvent::Type::kClaimDropped:
      if (presence_.DropClaim(event.session, event.identity) && cluster_) {
        cluster_->DropClaim(event.identity);
      }
      break;
  }
}

void Pipeline::Report(EventType type, const SessionEvent& event) {
  body_.clear();
  format_.WriteBody(type, event, body_);
  journal_.Append(type, body_);
}

void Pipeline::Settle() {
  settle_.Cancel();
  // From Export() on, the state is the next process's.
  if (!inbox_.open() || successor_ != nullptr) return;
  size_t message_bytes = 0;
  size_t used_bytes = body_.capacity();
  for (const auto& sink : sinks_) {
    used_bytes += sink->backlog().bytes();
    if (!frozen_ || sink->interruptible()) sink->Pump();
    message_bytes = std::max(message_bytes, sink->backlog().message_bytes());
  }
  message_bytes_ = message_bytes + journal_.held_message_bytes();
  if (used_bytes >= kBurstBytes) trim_.SetIn(kLull);

  if (const uint64_t fresh = journal_.last_seq() - settled_seq_; fresh != 0) {
    settled_seq_ = journal_.last_seq();
    untrimmed_events_ += fresh;
    if (untrimmed_events_ >= kBurstEvents) trim_.SetIn(kLull);
    // A copy, since the follower may unset itself.
    if (const auto follower = follower_) follower();
  }
  // Through their alarms, so that the callers' code never runs in the middle of ours.
  if (on_frozen_ && std::ranges::none_of(sinks_, &Sink::busy)) freeze_deadline_.SetAt(loop_.Now());
  if (on_flushed_ && std::ranges::all_of(sinks_, &Sink::flushed)) {
    flush_deadline_.SetAt(loop_.Now());
  }
}

void Pipeline::EndFlush() {
  for (const auto& sink : sinks_) {
    if (successor_ == nullptr && !sink->flushed()) {
      spdlog::warn("exiting with events that {} has not taken", sink->name());
    }
  }
  std::exchange(on_flushed_, nullptr)();
}

void Pipeline::EndFreeze() { std::exchange(on_frozen_, nullptr)(); }

void Pipeline::OpenInbox() {
  inbox_.Open();
  for (const auto& claim : std::exchange(early_claims_, {})) claim();
}

}  // namespace idlegate
