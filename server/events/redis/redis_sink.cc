#include "server/events/redis/redis_sink.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <nlohmann/json.hpp>

#include "stream_script.h"

namespace idlegate {
namespace {

// A batch keeps Redis busy for a few milliseconds.
constexpr size_t kRedisBatchEvents = 1024;
constexpr size_t kRedisBatchBytes = size_t{1} << 20;
// Every event but a message must fit, and so must the gap that stands in for one.
constexpr size_t kSmallestStream = size_t{64} << 10;
constexpr Duration kIdleCallInterval = std::chrono::seconds(1);
constexpr Duration kShortestStreamWait = std::chrono::milliseconds(1);
constexpr Duration kLongestStreamWait = std::chrono::milliseconds(250);
constexpr int kMaxFailedForces = 3;

uint64_t FirstNumber(const Event& event) {
  if (event.type != EventType::kGap) return event.seq;
  const auto gap = nlohmann::json::parse(event.json, nullptr, false);
  return gap.is_object() ? gap.value("from", event.seq) : event.seq;
}

bool IsAnnouncement(const Event& event) {
  return event.type == EventType::kOnline || event.type == EventType::kOffline;
}

}  // namespace

RedisSink::RedisSink(const Context& context, const RedisConfig& config)
    : Sink("redis", context, EventTypes(), true),
      max_size_(std::max(config.max_size, kSmallestStream)),
      link_(context.loop, context.format, config, kStreamScript,
            {.on_up =
                 [this] {
                   connected_at_ = context_.loop.Now();
                   context_.on_progress();
                 },
             .on_down = [this](const std::string& cause) { OnDown(cause); }}),
      back_off_(context.loop, context.on_progress),
      idle_(context.loop, context.on_progress),
      batch_events_(kRedisBatchEvents) {
  stats_.up = false;
}

void RedisSink::Pump() {
  link_.Start();
  if (!link_.up() || calling_ || back_off_.armed()) return;
  const size_t batch = SafePart(feed_.Batch(batch_events_, kRedisBatchBytes));
  if (batch == 0 && (idle_.armed() || !feed_.empty())) return;
  if (batch == 0) return Send({Verb::kAppend, 0});
  const bool must_ask = verb_ == Verb::kAppend && feed_[0].json.size() > kRedisBatchBytes;
  Send({must_ask ? Verb::kAsk : verb_, batch});
}

// An `online` or `offline` enters the stream only once it is on disk. After a crash, other nodes
// repeat one that is missing from the stream, but cannot know of one that only the webhook missed.
size_t RedisSink::SafePart(size_t batch) {
  const LogStorage& storage = context_.log.storage();
  const LogIndex& index = context_.log.index();
  if (batch == 0 || !storage.durable() || !storage.trouble().empty() ||
      feed_[0].origin->boot != context_.format.boot()) {
    return batch;
  }
  const Mark end{index.end(), index.segments().rbegin()->second.last_seq};
  if (index.unstored_bytes() == 0) unstored_ = end;
  if (end.position - index.unstored_bytes() >= unstored_.position) {
    stored_seq_ = std::exchange(unstored_, end).seq;
  }
  size_t safe = 0;
  while (safe < batch && (feed_[safe].seq <= stored_seq_ || !IsAnnouncement(feed_[safe]))) ++safe;
  return safe;
}

void RedisSink::BeginFlush() {
  flushing_ = true;
  back_off_.Cancel();
}

SinkState RedisSink::Pause() {
  verb_ = Verb::kAsk;
  failed_forces_ = 0;
  back_off_.Cancel();
  idle_.Cancel();
  link_.Stop();
  return {};
}

void RedisSink::Send(const Call& call) {
  constexpr std::array kVerbs{"append", "ask", "force"};
  const EventFormat& format = context_.format;
  const TimePoint now = context_.loop.Now();
  const Event* first = call.batch > 0 ? &feed_[0] : nullptr;
  const size_t count = call.verb == Verb::kAsk ? 0 : call.batch;
  std::string kinds;
  for (size_t i = 0; i < count; ++i) kinds += IsAnnouncement(feed_[i]) ? 'a' : '-';
  // After an outage every node has been silent, and the others need time to come back.
  const bool may_write_off = now - connected_at_ >= RedisLink::kLease;
  RedisWords words{
      format.FormatTime(now),
      std::to_string(max_size_),
      may_write_off ? "1" : "0",
      flushing_ ? "0" : "1",
      first != nullptr ? first->origin->boot : format.boot(),
      first != nullptr ? first->origin->node : format.node(),
      std::to_string(first != nullptr ? FirstNumber(*first) - 1 : context_.log.last_seq()),
      std::to_string(first != nullptr ? first->json.size() : 0),
      kinds};
  const auto done = [this, call](const RedisReply* reply) {
    calling_ = false;
    if (reply != nullptr) OnReply(call, *reply);
  };
  calling_ = true;
  const std::string_view verb = kVerbs[static_cast<size_t>(call.verb)];
  for (size_t i = 0; i < count; ++i) {
    const Event& event = feed_[i];
    words.push_back(std::to_string(event.seq));
    // Such an event is a batch of its own.
    if (event.json.size() > kRedisBatchBytes) {
      ++failed_forces_;
      return link_.RunLong(verb, std::move(words), {event.json, event.owner}, done);
    }
    words.emplace_back(event.json);
  }
  link_.Run(verb, std::move(words), done);
}

void RedisSink::OnReply(const Call& call, const RedisReply& reply) {
  const std::string& outcome = reply[0].text;
  const auto stored_seq = static_cast<uint64_t>(reply[1].number);
  const bool wrote_off = reply[3].number != 0;
  const bool more_to_clear = reply[4].number != 0;
  more_to_clear ? idle_.Cancel() : idle_.SetIn(kIdleCallInterval);
  if (call.verb != Verb::kAsk) failed_forces_ = 0;
  verb_ = Verb::kAppend;
  if (call.batch > 0 && feed_[0].seq <= stored_seq) {
    PopThrough(stored_seq, call.batch);
    ReportTrouble({});
  } else if (outcome == "wait") {
    batch_events_ = 1;
    BackOff();
  } else if (outcome == "full") {
    verb_ = Verb::kAsk;
    if (call.verb == Verb::kAsk) OnNoRoom(reply[2].number);
  } else if (call.verb != Verb::kAsk) {
    ReportTrouble({});
  } else if (failed_forces_ >= kMaxFailedForces) {
    SetAside("Redis fails on it again and again");
  } else {
    verb_ = Verb::kForce;
  }
  // The other consumers may have missed the silent node's announcements too.
  if (wrote_off) context_.log.Skip(1);
  context_.on_progress();
}

void RedisSink::OnNoRoom(size_t limit) {
  // A Redis that has hardly any room is full for every event, and loses none.
  if (feed_[0].json.size() > limit && limit >= std::min(max_size_, kRedisBatchBytes)) {
    return SetAside(limit < max_size_ ? "it is too large for the `maxmemory` of Redis"
                                      : "it is larger than events.redis.max_size");
  }
  BackOff();
  // A consumer group that is only just behind is no trouble.
  if (delay_ < kLongestStreamWait) return;
  ReportTrouble(limit < max_size_ ? "it has its share of `maxmemory`"
                                  : "it is full of what a consumer group has not read");
}

void RedisSink::OnDown(const std::string& cause) {
  verb_ = Verb::kAsk;
  idle_.Cancel();
  ++stats_.failures;
  ReportTrouble(cause);
  context_.on_progress();
}

void RedisSink::SetAside(std::string_view cause) {
  spdlog::error("set aside event {} of {} bytes for the Redis stream: {}", feed_[0].seq,
                feed_[0].json.size(), cause);
  feed_.SetAside();
  ++stats_.set_aside;
  failed_forces_ = 0;
}

void RedisSink::PopThrough(uint64_t seq, size_t batch) {
  size_t count = 0;
  while (count < batch && feed_[count].seq <= seq) ++count;
  feed_.Pop(count);
  stats_.delivered += count;
  // What Redis does not take is sent again, so batches follow what it takes.
  batch_events_ = std::min(2 * (count == batch ? batch_events_ : count), kRedisBatchEvents);
  delay_ = {};
  failed_forces_ = 0;
}

void RedisSink::BackOff() {
  delay_ = std::clamp(2 * delay_, kShortestStreamWait, kLongestStreamWait);
  back_off_.SetIn(delay_);
}

void RedisSink::ReportTrouble(const std::string& trouble) {
  stats_.up = trouble.empty();
  if (trouble == trouble_) return;
  trouble_ = trouble;
  if (stats_.up) return spdlog::info("the Redis stream takes events again");
  spdlog::warn("events wait for the Redis stream: {}", trouble);
}

}  // namespace idlegate
