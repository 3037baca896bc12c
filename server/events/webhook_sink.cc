#include "server/events/webhook_sink.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <random>

#include "server/events/webhook_signer.h"

namespace idlegate {
namespace {

using namespace std::chrono_literals;

constexpr size_t kWebhookBatchBytes = size_t{512} << 10;
constexpr Duration kWebhookTimeout = 15s;
constexpr Duration kFirstBackOff = 250ms;
constexpr Duration kLongestBackOff = 10s;
constexpr Duration kLongestRetryAfter = 1h;
constexpr long kConflict = 409;
constexpr long kContentTooLarge = 413;

// A lowered limit on the size of batches is doubled after this many are accepted.
constexpr int kAcceptedBeforeGrowing = 8;

// An event that is larger than a batch is the last of its own, and has a string to itself.
HttpPost ArrayOf(const std::vector<Event>& events) {
  const bool large = events.back().json.size() > kWebhookBatchBytes &&
                     events.back().json.size() == events.back().owner->size();
  const std::span copied(events.begin(), events.end() - (large ? 1 : 0));
  size_t size = 1;
  for (const Event& event : copied) size += event.json.size() + 1;
  HttpPost post;
  post.body.reserve(size);
  post.body += '[';
  for (const Event& event : copied) post.body.append(event.json) += ',';
  if (large) {
    post.shared = events.back().owner;
    post.end = "]";
  } else {
    post.body.back() = ']';
  }
  return post;
}

HttpPost SignedPost(const std::string& key, const std::vector<Event>& events) {
  HttpPost post = ArrayOf(events);
  // A gap that stands in for one event has that event's number, and must not pass for a repeat.
  const std::string id =
      fmt::format("{}-{}-{}{}", events.front().origin->boot, events.front().seq, events.back().seq,
                  events.front().type == EventType::kGap ? "-gap" : "");
  const std::string timestamp = std::to_string(std::time(nullptr));
  post.headers = {"webhook-id: " + id, "webhook-timestamp: " + timestamp};
  if (!key.empty()) {
    post.headers.push_back("webhook-signature: " +
                           WebhookSignature(key, id, timestamp, post.parts()));
  }
  return post;
}

// Other failures say that the receiver is away, busy or set up wrongly, whatever the events are.
bool MayBeAboutTheEvents(const HttpAnswer& answer) {
  constexpr std::array kOfTheReceiver{401L, 404L, 405L, 407L, 408L, 429L, 502L, 503L, 504L};
  return answer.status >= 400 && answer.retry_after == Duration::zero() &&
         std::ranges::find(kOfTheReceiver, answer.status) == kOfTheReceiver.end();
}

}  // namespace

WebhookSink::WebhookSink(const Context& context, const WebhookConfig& config)
    : Sink("webhook", context, config.types, true),
      key_(config.secret),
      max_batch_bytes_(kWebhookBatchBytes),
      retry_(context.loop, context.on_progress),
      client_(context.loop, thread_, config.url, config.tls) {}

void WebhookSink::Pump() {
  if (busy() || context_.loop.Now() < retry_at_) {
    feed_.ReadAhead(kWebhookBatchBytes);
    if (!busy()) retry_.SetAt(retry_at_);
    return;
  }
  if (next_ == Next::kRepeat) SendRepeat();
  if (next_ == Next::kNew) SendNew();
  if (busy()) return;
  if (context_.loop.Now() < retry_at_) return retry_.SetAt(retry_at_);
  const size_t count = batch_ != 0 ? feed_.Batch(batch_, kWebhookBatchBytes)
                                   : feed_.Batch(SIZE_MAX, max_batch_bytes_);
  if (count == 0) return;
  batch_ = count;
  std::vector<Event> events;
  events.reserve(batch_);
  for (size_t i = 0; i < batch_; ++i) events.push_back(feed_[i]);
  Post(std::move(events), [this](const HttpAnswer& answer) { OnAnswer(answer); });
}

void WebhookSink::SendRepeat() {
  next_ = Next::kBatch;
  const std::optional<Event> repeat = probes_.Repeat(batch_);
  if (!repeat) return Take(judge_.Probed(true, batch_));
  Post({*repeat}, [this](const HttpAnswer& answer) {
    const bool accepted = answer.succeeded() || answer.status == kConflict;
    if (!accepted) run_.End();
    Take(judge_.Probed(accepted, batch_));
  });
}

void WebhookSink::SendNew() {
  next_ = Next::kBatch;
  std::vector<Event> events = probes_.NextNew(refusal_);
  if (events.empty()) return BackOff();
  const size_t count = events.size();
  Post(std::move(events), [this, count](const HttpAnswer& answer) {
    if (!answer.succeeded()) {
      const bool same_refusal = answer.status == refusal_ && MayBeAboutTheEvents(answer);
      if (!same_refusal) run_.End();
      if (!same_refusal || !(InRun() || probes_.MayGoOnAtOnce())) BackOff();
      return;
    }
    // The refused event is then tried once more, in case the receiver has just recovered.
    if (count == 1) return probes_.NewAccepted();
    SetAside();
    batch_ = count;
    OnAccepted();
  });
}

void WebhookSink::Post(std::vector<Event> events, const HttpClient::Handler& done) {
  request_ = client_.Post(
      [key = key_.current(), events = std::move(events)] { return SignedPost(key, events); },
      kWebhookTimeout,
      [this, done](const HttpAnswer& answer) {
        request_.reset();
        done(answer);
        context_.on_progress();
      });
}

void WebhookSink::OnAnswer(const HttpAnswer& answer) {
  if (answer.succeeded()) return OnAccepted();
  ++stats_.failures;
  if (answer.status == kContentTooLarge && batch_ > 1) return Halve();
  if (MayBeAboutTheEvents(answer)) {
    refusal_ = answer.status;
    if (!InRun()) OnFailure(answer);
    return Take(judge_.Refused(batch_));
  }
  OnFailure(answer);
  judge_ = {};
  run_.End();
  BackOff(std::min(answer.retry_after, kLongestRetryAfter));
}

void WebhookSink::OnAccepted() {
  if (key_.Accepted())
    spdlog::info("the webhook takes its secret for base64, so the decoded bytes sign");
  probes_.Delivered(batch_);
  // In a search, the refused event must be in the rest of the batch that was halved.
  suspects_ -= std::min(suspects_, batch_);
  stats_.delivered += batch_;
  feed_.Pop(std::exchange(batch_, 0));
  back_off_ = {};
  judge_.Accepted();
  run_.Accepted(context_.loop.Now());
  if (suspects_ == 0) {
    judge_ = {};
    if (!std::exchange(stats_.up, true)) spdlog::info("the webhook accepts events again");
  }
  batch_ = suspects_;
  if (max_batch_bytes_ < kWebhookBatchBytes && ++accepted_since_ >= kAcceptedBeforeGrowing) {
    max_batch_bytes_ = std::min(2 * max_batch_bytes_, kWebhookBatchBytes);
    accepted_since_ = 0;
  }
}

void WebhookSink::OnFailure(const HttpAnswer& answer) {
  const bool unusable_secret =
      !(judge_.searching() && probes_.repeated()) && key_.Refused(answer.status);
  if (std::exchange(stats_.up, false)) {
    spdlog::warn("the webhook failed, and will be retried: {}{}", answer.Describe(),
                 unusable_secret
                     ? "; a Standard Webhooks library needs a secret that is whsec_ and base64"
                     : "");
  }
}

void WebhookSink::Take(RefusalJudge::Step step) {
  using enum RefusalJudge::Step;
  if (step == kProbe) next_ = Next::kRepeat;
  if (step == kWait && !InRun()) BackOff();
  if (step == kSetAside) {
    next_ = probes_.Proven(refusal_) ? Next::kBatch : Next::kNew;
    if (next_ == Next::kBatch) SetAside();
  }
  if (step == kHalve) {
    suspects_ = batch_;
    batch_ /= 2;
    back_off_ = {};
  }
}

void WebhookSink::Halve() {
  max_batch_bytes_ = 0;
  for (size_t i = 0; i < batch_ / 2; ++i) max_batch_bytes_ += feed_[i].json.size();
  batch_ = suspects_ = 0;
  accepted_since_ = 0;
}

void WebhookSink::SetAside() {
  const Event& event = feed_[0];
  if (event.type == EventType::kGap) {
    spdlog::warn("the webhook refuses a gap with status {}, so it is not told of it", refusal_);
    run_.End();
    probes_.Delivered(batch_);
    feed_.Pop(std::exchange(batch_, 0));
  } else {
    ++stats_.set_aside;
    spdlog::warn(
        "the webhook refuses event {}:{} with status {} and accepts others, so it is set aside; "
        "`idlegate events --undelivered` prints it",
        event.origin->boot, event.seq, refusal_);
    feed_.SetAside();
    run_.SetAside(refusal_);
  }
  judge_ = {};
  suspects_ = 0;
  back_off_ = {};
  max_batch_bytes_ = kWebhookBatchBytes;
}

void WebhookSink::BackOff(Duration asked) {
  back_off_ = flushing_ ? kFirstBackOff : std::clamp(back_off_ * 2, kFirstBackOff, kLongestBackOff);
  // The jitter keeps nodes that failed together from retrying together.
  std::random_device random;
  const Duration delay(
      std::uniform_int_distribution(back_off_.count() / 2, back_off_.count())(random));
  retry_at_ = context_.loop.Now() + std::max(delay, asked);
}

void WebhookSink::BeginFlush() {
  // One try that comes too early is better than losing the events for certain.
  if (!std::exchange(flushing_, true)) retry_at_ = {};
}

SinkState WebhookSink::Pause() {
  if (request_) client_.Cancel(*request_);
  request_.reset();
  return {.batch = batch_, .retry_at = retry_at_};
}

void WebhookSink::Resume(const SinkState& state) {
  batch_ = state.batch;
  retry_at_ = state.retry_at;
}

}  // namespace idlegate
