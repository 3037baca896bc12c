#include "server/presence/cluster_store.h"

#include <spdlog/spdlog.h>

#include <algorithm>

#include "store_script.h"

namespace idlegate {
namespace {

// A batch keeps Redis busy for a few milliseconds.
constexpr size_t kRedisBatchChanges = 512;
constexpr Duration kRenewalInterval = std::chrono::seconds(1);
// In this time every node notices a loss of data, reconnects, and puts its identities back.
constexpr Duration kRestoreTime = std::chrono::seconds(2);

}  // namespace

ClusterStore::ClusterStore(EventLoop& loop, const EventFormat& format, const RedisConfig& config,
                           EventLog& log, Presence& presence, Handlers handlers)
    : loop_(loop),
      format_(format),
      log_(log),
      presence_(presence),
      on_progress_(std::move(handlers.on_progress)),
      changes_(format, presence),
      redis_clock_(format.clock()),
      link_(loop, format, config, kStoreScript,
            {on_progress_, [this](const std::string& cause) { OnDown(cause); },
             std::move(handlers.on_message)}),
      renewal_(loop, [this] { Renew(); }),
      others_restoring_(loop, on_progress_) {}

void ClusterStore::AddTo(SinkStats& stats) const {
  stats.up = stats.up && up_;
  stats.queued_events += changes_.size();
  stats.dropped += changes_.dropped();
  stats.failures += failures_;
}

void ClusterStore::Stop() {
  left_ = true;
  renewal_.Cancel();
  link_.Stop();
}

void ClusterStore::Pump() {
  if (left_) return;
  exported_ = false;
  link_.Start();
  if (!link_.up() || busy_) return;
  if (!joined_) return SayHello();
  if (const size_t held = changes_.RestoreBatch(kRedisBatchChanges)) return Send({.changes = held});
  // An identity that arrives here may be online through a node that Redis has forgotten.
  if (others_restoring_.armed() && !flushing_) return;
  if (changes_.needs_review()) {
    // The dropped changes may have caused events, so consumers get a gap.
    log_.Skip(1);
    progress_.restoring = false;
    progress_.lost_at = 0;
    BeginReview();
  }
  Batch batch{.changes = changes_.Batch(kRedisBatchChanges),
              .sweep_budget = sweep_due_ ? kRedisBatchChanges : 0};
  batch.ends_review = changes_.EndsReview(batch.changes);
  if (batch.changes + batch.sweep_budget > 0 || batch.ends_review) return Send(batch);
  if (flushing_) Leave();
}

void ClusterStore::RunTimed(std::string_view verb, RedisWords arguments,
                            RedisConnection::Handler done) {
  link_.Run(verb, std::move(arguments),
            [this, asked = loop_.Now(), done = std::move(done)](const RedisReply* reply) {
              if (reply != nullptr) {
                const WallTime reading(std::chrono::microseconds((*reply)[0].number));
                redis_clock_.Observe(asked, reading, loop_.Now());
              }
              done(reply);
            });
}

void ClusterStore::SayHello() {
  busy_ = true;
  RunTimed("hello",
           {format_.node(), std::to_string(progress_.confirmed_batch),
            std::to_string(progress_.sent_batch), progress_.restoring ? "1" : "0"},
           [this](const RedisReply* reply) {
             busy_ = false;
             if (reply != nullptr) OnHello(*reply);
           });
}

void ClusterStore::OnHello(const RedisReply& reply) {
  const auto stored_batch = static_cast<uint64_t>(reply[1].number);
  if (stored_batch < progress_.confirmed_batch) {
    spdlog::warn("Redis has lost what this node wrote; rebuilding presence");
    progress_.restoring = true;
    progress_.lost_at = std::max<uint64_t>(progress_.confirmed_at, 1);
    // Redis has forgotten that this node took another's identities offline.
    if (stored_batch < std::exchange(progress_.swept_batch, 0)) log_.Skip(1);
  } else if (stored_batch > progress_.confirmed_batch && stored_batch == progress_.sent_batch) {
    Confirm(reply);
  }
  if (progress_.restoring) changes_.BeginRestore();
  const bool may_have_forgotten = reply[4].number != 0;
  if (may_have_forgotten) others_restoring_.SetIn(kRestoreTime);
  progress_.sent_changes = 0;
  progress_.confirmed_batch = stored_batch;
  joined_ = true;
  joined_at_ = loop_.Now();
  greeted_at_ = reply[0].number;
  renewal_.SetIn(kRenewalInterval);
  if (!changes_.needs_review()) BeginReview();
  on_progress_();
}

void ClusterStore::OnDown(const std::string& cause) {
  joined_ = sweep_due_ = up_ = false;
  ++failures_;
  renewal_.Cancel();
  if (std::exchange(last_failure_, cause) != cause) {
    spdlog::warn("Redis is unavailable, and will be retried: {}", cause);
  }
  if (!exported_) on_progress_();
}

void ClusterStore::Renew() {
  RunTimed("renew",
           {std::to_string(progress_.confirmed_batch), std::to_string(stale_below_),
            std::to_string(progress_.logged_order), std::to_string(progress_.logged_seq)},
           [this](const RedisReply* reply) {
             if (reply == nullptr) return;
             MarkUp();
             renewal_.SetIn(kRenewalInterval);
             // Each renewal publishes to this node, which shows that the subscription still works.
             link_.ExpectMessage(RedisLink::kLease);
             sweep_due_ =
                 sweep_due_ || (*reply)[1].number > 0 || ((*reply)[2].number > 0 && MaySweep());
             on_progress_();
           });
}

void ClusterStore::BeginReview() {
  changes_.BeginReview();
  review_batch_ = progress_.sent_batch + 1;
  stale_below_ = 0;
}

void ClusterStore::Send(const Batch& batch) {
  RedisWords words{std::to_string(++progress_.sent_batch),
                   std::to_string(progress_.confirmed_batch),
                   std::to_string(progress_.logged_order),
                   format_.origin(),
                   format_.FormatTime(loop_.Now()),
                   progress_.restoring ? "1" : "0",
                   std::to_string(greeted_at_),
                   std::to_string(progress_.lost_at)};
  changes_.Write(batch.changes, redis_clock_, words);
  words.insert(words.end(), {std::to_string(batch.sweep_budget), std::to_string(stale_below_),
                             MaySweep() ? "1" : "0"});
  progress_.sent_changes = batch.changes;
  busy_ = true;
  RunTimed("sync", std::move(words), [this, batch](const RedisReply* reply) {
    busy_ = false;
    if (reply != nullptr) OnSynced(batch, *reply);
  });
}

void ClusterStore::OnSynced(const Batch& batch, const RedisReply& reply) {
  MarkUp();
  Confirm(reply);
  progress_.confirmed_at = reply[0].number;
  if (batch.sweep_budget > 0) {
    sweep_due_ = reply[1].number != 0;
    if (!reply[3].items.empty()) progress_.swept_batch = progress_.sent_batch;
  }
  if (batch.ends_review) {
    stale_below_ = review_batch_;
    progress_.restoring = false;
  }
  // A renewal finds what is stale, and tells the stream's sink when nothing is.
  if (batch.ends_review || (batch.sweep_budget > 0 && !sweep_due_)) renewal_.SetAt(loop_.Now());
  on_progress_();
}

void ClusterStore::Confirm(const RedisReply& reply) {
  progress_.confirmed_batch = progress_.sent_batch;
  changes_.Pop(std::exchange(progress_.sent_changes, 0));
  for (const RedisReply& announced : reply[3].items) {
    const std::string& type = announced[0].text;
    if (type == Name(EventType::kGap)) {
      log_.Skip(1);
      continue;
    }
    log_.Append(type == Name(EventType::kOnline) ? EventType::kOnline : EventType::kOffline,
                announced[1].text);
    progress_.logged_order = reply[2].number;
    progress_.logged_seq = log_.last_seq();
  }
}

void ClusterStore::Leave() {
  // Graces outlast this process in its lease, since their clients may be on the way to a peer.
  const TimePoint now = loop_.Now();
  const Duration linger = std::max(presence_.LastGraceEnd(), now) - now;
  busy_ = true;
  renewal_.Cancel();
  link_.Run("leave", {MillisecondsWord(linger)}, [this](const RedisReply* reply) {
    busy_ = false;
    if (reply == nullptr) return;
    reply->number != 0 ? Stop() : presence_.EndGraces();
    on_progress_();
  });
}

void ClusterStore::MarkUp() {
  if (!std::exchange(up_, true)) spdlog::info("sharing events and presence through Redis");
  last_failure_.clear();
}

bool ClusterStore::MaySweep() const {
  // After an outage every lease has run out, and the other nodes need time to come back.
  return loop_.Now() - joined_at_ >= RedisLink::kLease;
}

ClusterStore::State ClusterStore::Export() {
  exported_ = true;
  if (busy_) link_.Fail("no answer before the handoff");
  return {changes_.Export(), progress_};
}

void ClusterStore::Import(State state) {
  if (state.progress.sent_changes > state.queue.changes.size())
    throw std::runtime_error("event data holds an impossible batch for Redis");
  changes_.Import(std::move(state.queue));
  progress_ = state.progress;
}

}  // namespace idlegate
