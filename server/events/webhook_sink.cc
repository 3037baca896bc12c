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
constexpr long kContentTooLarge = 413;

HttpPost SignedPost(const std::string& key, const std::string& id, std::string body) {
  const std::string timestamp = std::to_string(std::time(nullptr));
  std::vector headers{"webhook-id: " + id, "webhook-timestamp: " + timestamp};
  if (!key.empty()) {
    headers.push_back("webhook-signature: " + WebhookSignature(key, id, timestamp, body));
  }
  return {std::move(body), std::move(headers)};
}

}  // namespace

WebhookSink::WebhookSink(const Context& context, const WebhookConfig& config)
    : Sink("webhook", context, true),
      key_(config.secret),
      max_batch_bytes_(kWebhookBatchBytes),
      retry_(context.loop, context.on_progress),
      client_(context.loop, thread_, config.url, config.tls) {}

void WebhookSink::Pump() {
  if (busy() || backlog_.empty()) return;
  if (context_.loop.Now() < retry_at_) return retry_.SetAt(retry_at_);
  if (batch_ == 0) batch_ = backlog_.Batch(SIZE_MAX, max_batch_bytes_);

  std::string body = "[";
  for (size_t i = 0; i < batch_; ++i) body.append(backlog_[i].json) += ',';
  body.back() = ']';
  std::string id =
      fmt::format("{}-{}-{}", context_.format.boot(), backlog_[0].seq, backlog_[batch_ - 1].seq);
  request_ = client_.Post(
      [key = key_.current(), id = std::move(id), body = std::move(body)]() mutable {
        return SignedPost(key, id, std::move(body));
      },
      kWebhookTimeout, [this](const HttpAnswer& answer) { OnAnswer(answer); });
}

void WebhookSink::OnAnswer(const HttpAnswer& answer) {
  request_.reset();
  if (answer.succeeded()) {
    if (!std::exchange(stats_.up, true)) spdlog::info("the webhook accepts events again");
    stats_.delivered += batch_;
    backlog_.Pop(std::exchange(batch_, 0));
    back_off_ = {};
    if (key_.Accepted())
      spdlog::info("the webhook takes its secret for base64, so the decoded bytes sign");
  } else if (answer.status == kContentTooLarge && batch_ > 1) {
    ++stats_.failures;
    max_batch_bytes_ = 0;
    for (size_t i = 0; i < batch_ / 2; ++i) max_batch_bytes_ += backlog_[i].json.size();
    batch_ = 0;
  } else {
    OnFailure(answer);
  }
  context_.on_progress();
}

void WebhookSink::OnFailure(const HttpAnswer& answer) {
  ++stats_.failures;
  const bool unusable_secret = key_.Refused(answer.status);
  if (std::exchange(stats_.up, false)) {
    spdlog::warn("the webhook failed, and will be retried: {}{}", answer.Describe(),
                 unusable_secret
                     ? "; a Standard Webhooks library needs a secret that is whsec_ and base64"
                     : "");
  }
  const Duration asked = std::min(answer.retry_after, kLongestRetryAfter);
  retry_at_ = context_.loop.Now() + std::max(NextDelay(), asked);
}

Duration WebhookSink::NextDelay() {
  if (flushing_) return kFirstBackOff;
  back_off_ = std::clamp(back_off_ * 2, kFirstBackOff, kLongestBackOff);
  // So that nodes that failed together do not come back together.
  std::random_device random;
  return Duration(std::uniform_int_distribution(back_off_.count() / 2, back_off_.count())(random));
}

void WebhookSink::BeginFlush() {
  // One try that comes too early is better than losing the events for certain.
  if (!std::exchange(flushing_, true)) retry_at_ = {};
}

void WebhookSink::Export(Encoder& out) {
  if (request_) client_.Cancel(*request_);
  request_.reset();
  backlog_.Export(out);
  out.Number(batch_).Time(retry_at_);
}

void WebhookSink::Import(Decoder& in) {
  backlog_.Import(in);
  batch_ = in.Number(backlog_.size());
  retry_at_ = in.Time();
}

}  // namespace idlegate
