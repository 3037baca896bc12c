#include "server/events/redis/redis_sink.h"

#include <spdlog/spdlog.h>

#include <algorithm>

namespace idlegate {
namespace {

// A batch keeps Redis busy for a few milliseconds.
constexpr size_t kRedisBatchEvents = 1024;
constexpr size_t kRedisBatchBytes = size_t{1} << 20;
constexpr size_t kRedisBatchChanges = 512;
constexpr Duration kRenewalInterval = std::chrono::seconds(1);
constexpr Duration kLongestHold = std::chrono::seconds(1);

std::string MillisecondsWord(Duration duration) {
  return std::to_string(std::chrono::ceil<std::chrono::milliseconds>(duration).count());
}

}  // namespace

RedisSink::RedisSink(const Context& context, const RedisConfig& config, Journal& journal,
                     Presence& presence, std::function<void(std::string_view)> on_message)
    : Sink("redis", context, true),
      journal_(journal),
      presence_(presence),
      changes_(context.format, presence),
      redis_clock_(context.format.clock()),
      link_(context.loop, context.format, config,
            {[this] { SayHello(); }, [this](const std::string& cause) { OnDown(cause); },
             std::move(on_message)}),
      renewal_(context.loop, [this] { Renew(); }) {
  stats_.up = false;
}

void RedisSink::Stop() {
  left_ = true;
  renewal_.Cancel();
  link_.Stop();
}

void RedisSink::JoinLate() {
  restoring_ = true;
  lost_from_ = 1;
  lost_to_ = journal_.last_seq();
}

void RedisSink::Pump() {
  link_.Start();
  if (link() == nullptr || busy_) return;
  if (changes_.needs_review()) {
    // Nobody knows what the dropped changes would have caused.
    journal_.Skip(1);
    restoring_ = false;
    BeginReview();
  }
  Batch batch{.events = backlog_.Batch(kRedisBatchEvents, kRedisBatchBytes)};
  const size_t changes = changes_.Batch(kRedisBatchChanges);
  // Redis numbers what it announces, so that must come after every event numbered so far.
  if ((changes > 0 || sweep_due_) && !holding_since_) {
    holding_since_ = context_.loop.Now();
    journal_.Hold();
  }
  if (batch.events == backlog_.size()) {
    batch.changes = changes;
    batch.sweep_budget = sweep_due_ ? kRedisBatchChanges : 0;
  }
  batch.ends_review = changes_.EndsReview(batch.changes);
  if (batch.events + batch.changes + batch.sweep_budget > 0 || batch.ends_review)
    return Send(batch);
  if (flushing_) Leave();
}

bool RedisSink::flushed() const {
  return left_ || (!joined_ && backlog_.empty() && changes_.size() == 0);
}

void RedisSink::RunTimed(std::string_view verb, RedisWords arguments,
                         RedisConnection::Handler done) {
  link_.Run(verb, std::move(arguments),
            [this, asked = context_.loop.Now(), done = std::move(done)](const RedisReply* reply) {
              if (reply != nullptr) {
                const WallTime reading(std::chrono::microseconds((*reply)[0].number));
                redis_clock_.Observe(asked, reading, context_.loop.Now());
              }
              done(reply);
            });
}

void RedisSink::SayHello() {
  RunTimed("hello",
           {context_.format.node(), MillisecondsWord(kLease), std::to_string(confirmed_batch_),
            std::to_string(sent_batch_)},
           [this](const RedisReply* reply) {
             if (reply != nullptr) OnHello((*reply)[1].number, (*reply)[2].number);
           });
}

void RedisSink::OnHello(uint64_t stored_batch, uint64_t stored_seq) {
  if (stored_batch == sent_batch_) changes_.Pop(sent_changes_);
  sent_changes_ = 0;
  if (stored_batch < confirmed_batch_) {
    spdlog::warn("Redis has lost what this node wrote; rebuilding presence");
    restoring_ = true;
  }
  if (stored_seq < confirmed_seq_) {
    lost_from_ = lost_from_ == 0 ? stored_seq + 1 : std::min(lost_from_, stored_seq + 1);
    lost_to_ = confirmed_seq_;
  }
  confirmed_batch_ = stored_batch;
  joined_ = true;
  joined_at_ = context_.loop.Now();
  renewal_.SetIn(kRenewalInterval);
  if (!changes_.needs_review()) BeginReview();
  context_.on_progress();
}

void RedisSink::OnDown(const std::string& cause) {
  joined_ = sweep_due_ = stats_.up = false;
  ++stats_.failures;
  renewal_.Cancel();
  ReleaseJournal();
  if (std::exchange(last_failure_, cause) != cause) {
    spdlog::warn("Redis is unavailable, and will be retried: {}", cause);
  }
  context_.on_progress();
}

void RedisSink::Renew() {
  RunTimed("renew", {MillisecondsWord(kLease), std::to_string(stale_below_)},
           [this](const RedisReply* reply) {
             if (reply == nullptr) return;
             MarkUp();
             renewal_.SetIn(kRenewalInterval);
             // Each renewal sends one, which shows that the subscription still works.
             link_.ExpectMessage(kLease);
             sweep_due_ =
                 sweep_due_ || (*reply)[1].number > 0 || ((*reply)[2].number > 0 && MaySweep());
             context_.on_progress();
           });
}

void RedisSink::BeginReview() {
  changes_.BeginReview();
  review_batch_ = sent_batch_ + 1;
  stale_below_ = 0;
}

void RedisSink::Send(const Batch& batch) {
  const EventFormat& format = context_.format;
  // A consumer answers a gap with a snapshot, so the gap waits until presence is whole again.
  const bool gap_due = batch.ends_review && lost_from_ != 0;
  RedisWords words{std::to_string(++sent_batch_),
                   std::to_string(confirmed_batch_),
                   std::to_string(journal_.last_seq()),
                   format.origin(),
                   format.FormatTime(context_.loop.Now()),
                   restoring_ ? "1" : "0",
                   gap_due ? format.Gap(lost_from_, lost_to_)->json : "",
                   std::to_string(batch.events)};
  for (size_t i = 0; i < batch.events; ++i) {
    words.push_back(std::to_string(backlog_[i].seq));
    words.push_back(backlog_[i].json);
  }
  changes_.Write(batch.changes, redis_clock_, words);
  words.insert(words.end(), {std::to_string(batch.sweep_budget), std::to_string(stale_below_),
                             MaySweep() ? "1" : "0"});
  sent_changes_ = batch.changes;
  busy_ = true;
  RunTimed("sync", std::move(words), [this, batch](const RedisReply* reply) {
    busy_ = false;
    if (reply != nullptr) return OnSynced(batch, *reply);
    // Redis may have used any of the numbers that it was lent.
    if (const size_t lent = batch.changes + batch.sweep_budget; lent > 0) journal_.Skip(lent);
  });
}

void RedisSink::OnSynced(const Batch& batch, const RedisReply& reply) {
  MarkUp();
  confirmed_batch_ = sent_batch_;
  if (batch.events > 0) confirmed_seq_ = backlog_[batch.events - 1].seq;
  backlog_.Pop(batch.events);
  changes_.Pop(std::exchange(sent_changes_, 0));
  for (const RedisReply& announced : reply[1].items) {
    const auto type = announced[0].text == "online" ? EventType::kOnline : EventType::kOffline;
    confirmed_seq_ = journal_.last_seq() + 1;
    journal_.Adopt(std::make_shared<Event>(Event{type, confirmed_seq_, announced[1].text}),
                   &backlog_);
  }
  stats_.delivered += batch.events + reply[1].items.size();
  if (batch.sweep_budget > 0) sweep_due_ = reply[2].number != 0;
  if (batch.ends_review) {
    stale_below_ = review_batch_;
    restoring_ = false;
    lost_from_ = 0;
  }
  // A slow Redis must not keep the other sinks waiting for long.
  if (batch.changes + batch.sweep_budget > 0 ||
      (holding_since_ && context_.loop.Now() - *holding_since_ > kLongestHold)) {
    ReleaseJournal();
  }
  context_.on_progress();
}

void RedisSink::Leave() {
  // Graces outlast this process in its lease, since their clients may be on the way to a peer.
  const TimePoint now = context_.loop.Now();
  const Duration linger = std::max(presence_.LastGraceEnd(), now) - now;
  busy_ = true;
  renewal_.Cancel();
  link_.Run("leave", {MillisecondsWord(linger)}, [this](const RedisReply* reply) {
    busy_ = false;
    if (reply == nullptr) return;
    reply->number != 0 ? Stop() : presence_.EndGraces();
    context_.on_progress();
  });
}

void RedisSink::ReleaseJournal() {
  holding_since_.reset();
  journal_.Release();
}

void RedisSink::MarkUp() {
  if (!std::exchange(stats_.up, true)) spdlog::info("sharing events and presence through Redis");
  last_failure_.clear();
}

bool RedisSink::MaySweep() const {
  // After an outage every lease has run out, and the other nodes need time to come back.
  return context_.loop.Now() - joined_at_ >= kLease;
}

void RedisSink::Export(Encoder& out) {
  if (busy_) link_.Fail("no answer before the handoff");
  ReleaseJournal();
  backlog_.Export(out);
  changes_.Export(out);
  out.Number(sent_batch_).Number(sent_changes_).Number(confirmed_batch_).Number(confirmed_seq_);
  out.Flag(restoring_).Number(lost_from_).Number(lost_to_);
}

void RedisSink::Import(Decoder& in) {
  backlog_.Import(in);
  changes_.Import(in);
  sent_batch_ = in.Number();
  sent_changes_ = in.Number(changes_.size());
  confirmed_batch_ = in.Number();
  confirmed_seq_ = in.Number();
  restoring_ = in.Flag();
  lost_from_ = in.Number();
  lost_to_ = in.Number();
}

SinkStats RedisSink::Stats() const {
  SinkStats stats = Sink::Stats();
  stats.queued_events += changes_.size();
  stats.dropped += changes_.dropped();
  return stats;
}

}  // namespace idlegate
