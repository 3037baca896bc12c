#include "server/events/webhook_sink.h"

#include <spdlog/spdlog.h>

#include <algorithm>
#include <random>

#include "server/events/codec.h"
#include "server/events/webhook_signer.h"

namespace idlegate {
namespace {

using namespace std::chrono_literals;

constexpr size_t kWebhookBatchBytes = size_t{512} << 10;
constexpr Duration kWebhookTimeout = 15s;
constexpr Duration kFirstBackOff = 250ms;
constexpr Duration kLongestBackOff = 10s;
constexpr Duration kLongestRetryAfter = 1h;
constexpr long kContentTooLarge = 413;

// Of batches at a lowered limit, before it is doubled.
constexpr int kAcceptedBeforeGrowing = 8;
constexpr size_t kMaxProbeBytes = size_t{64} << 10;

HttpPost SignedPost(const std::string& key, const std::vector<Event>& events) {
  size_t size = 1;
  for (const Event& event : events) size += event.json.size() + 1;
  std::string body;
  body.reserve(size);
  for (const Event& event : events) body.append(body.empty() ? "[" : ",").append(event.json);
  body += ']';
  // A gap that stands in for one event has that event's number, and must not pass for a repeat.
  const std::string id =
      fmt::format("{}-{}-{}{}", events.front().origin->boot, events.front().seq, events.back().seq,
                  events.front().type == EventType::kGap ? "-gap" : "");
  const std::string timestamp = std::to_string(std::time(nullptr));
  std::vector headers{"webhook-id: " + id, "webhook-timestamp: " + timestamp};
  if (!key.empty()) {
    headers.push_back("webhook-signature: " + WebhookSignature(key, id, timestamp, body));
  }
  return {std::move(body), std::move(headers)};
}

// Other failures say that the receiver is away, busy or set up wrongly, whatever the events are.
bool MayBeAboutTheEvents(const HttpAnswer& answer) {
  constexpr std::array kOfTheReceiver{401L, 404L, 405L, 407L, 408L, 429L, 502L, 503L, 504L};
  return answer.status >= 400 && answer.retry_after == Duration::zero() &&
         std::ranges::find(kOfTheReceiver, answer.status) == kOfTheReceiver.end();
}

// With a copy of its JSON, so that it does not hold a segment of the log.
Event Detached(Event event) {
  event.owner = std::make_shared<const std::string>(event.json);
  event.json = *event.owner;
  return event;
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
  if (const std::optional<Event> probe = probe_due_ ? ChooseProbe() : std::nullopt) {
    return Post({*probe}, [this](const HttpAnswer& answer) {
      probe_due_ = false;
      Take(judge_.Probed(answer.succeeded(), batch_));
    });
  }
  if (std::exchange(probe_due_, false)) {
    BackOff();
    return retry_.SetAt(retry_at_);
  }
  const size_t count = batch_ != 0 ? feed_.Batch(batch_, kWebhookBatchBytes)
                                   : feed_.Batch(SIZE_MAX, max_batch_bytes_);
  if (count == 0) return;
  batch_ = count;
  std::vector<Event> events;
  events.reserve(batch_);
  for (size_t i = 0; i < batch_; ++i) events.push_back(feed_[i]);
  Post(std::move(events), [this](const HttpAnswer& answer) { OnAnswer(answer); });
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
  OnFailure(answer);
  if (MayBeAboutTheEvents(answer)) {
    refusal_ = answer.status;
    return Take(judge_.Refused(batch_));
  }
  judge_ = {};
  BackOff(std::min(answer.retry_after, kLongestRetryAfter));
}

void WebhookSink::OnAccepted() {
  if (key_.Accepted())
    spdlog::info("the webhook takes its secret for base64, so the decoded bytes sign");
  if (!judge_.searching() && !std::exchange(stats_.up, true))
    spdlog::info("the webhook accepts events again");
  for (size_t i = batch_; i-- > 0;) {
    if (feed_[i].type != EventType::kMessage || feed_[i].json.size() > kMaxProbeBytes) continue;
    last_accepted_message_ = Detached(feed_[i]);
    break;
  }
  const Event& last = feed_[batch_ - 1];
  if (last.type != EventType::kGap && last.json.size() <= kMaxProbeBytes)
    last_accepted_ = Detached(last);
  // What is refused must be in the rest of the batch that was halved.
  suspects_ -= std::min(suspects_, batch_);
  stats_.delivered += batch_;
  feed_.Pop(std::exchange(batch_, 0));
  back_off_ = {};
  judge_.Accepted();
  if (suspects_ == 0) judge_ = {};
  batch_ = suspects_;
  if (max_batch_bytes_ < kWebhookBatchBytes && ++accepted_since_ >= kAcceptedBeforeGrowing) {
    max_batch_bytes_ = std::min(2 * max_batch_bytes_, kWebhookBatchBytes);
    accepted_since_ = 0;
  }
}

void WebhookSink::OnFailure(const HttpAnswer& answer) {
  const bool unusable_secret = !judge_.searching() && key_.Refused(answer.status);
  if (std::exchange(stats_.up, false)) {
    spdlog::warn("the webhook failed, and will be retried: {}{}", answer.Describe(),
                 unusable_secret
                     ? "; a Standard Webhooks library needs a secret that is whsec_ and base64"
                     : "");
  }
}

void WebhookSink::Take(RefusalJudge::Step step) {
  using enum RefusalJudge::Step;
  if (step == kProbe) probe_due_ = true;
  if (step == kWait) BackOff();
  if (step == kSetAside) SetAside();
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
    feed_.Pop(std::exchange(batch_, 0));
  } else {
    ++stats_.set_aside;
    spdlog::warn(
        "the webhook refuses event {}:{} with status {} and accepts others, so it is set aside; "
        "`idlegate events --undelivered` prints it",
        event.origin->boot, event.seq, refusal_);
    feed_.SetAside();
  }
  judge_ = {};
  suspects_ = 0;
  back_off_ = {};
  max_batch_bytes_ = kWebhookBatchBytes;
}

// A repeat, which receivers must expect. A message is the better test where one is refused, since
// a receiver may store only those. With nothing to repeat it is a later event, sent early.
std::optional<Event> WebhookSink::ChooseProbe() {
  bool has_message = false;
  for (size_t i = 0; i < batch_; ++i) has_message |= feed_[i].type == EventType::kMessage;
  if (has_message && last_accepted_message_) return last_accepted_message_;
  if (last_accepted_) return last_accepted_;
  const size_t ready = feed_.Batch(SIZE_MAX, 2 * kWebhookBatchBytes);
  // A different one each time, since the one chosen may be refused too.
  return ready > 1 ? std::optional(feed_[stats_.failures % ready]) : std::nullopt;
}

void WebhookSink::BackOff(Duration asked) {
  back_off_ = flushing_ ? kFirstBackOff : std::clamp(back_off_ * 2, kFirstBackOff, kLongestBackOff);
  // So that nodes that failed together do not come back together.
  std::random_device random;
  const Duration delay(
      std::uniform_int_distribution(back_off_.count() / 2, back_off_.count())(random));
  retry_at_ = context_.loop.Now() + std::max(delay, asked);
}

void WebhookSink::BeginFlush() {
  // One try that comes too early is better than losing the events for certain.
  if (!std::exchange(flushing_, true)) retry_at_ = {};
}

std::string WebhookSink::Pause() {
  if (request_) client_.Cancel(*request_);
  request_.reset();
  return Encoder().Number(batch_).Time(retry_at_).Take();
}

void WebhookSink::Resume(std::string_view state) {
  Decoder in(state);
  batch_ = in.Number();
  retry_at_ = in.Time();
}

}  // namespace idlegate
