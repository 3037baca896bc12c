#include "server/events/webhook_sink.h"

#include <openssl/evp.h>
#include <openssl/hmac.h>
#include <spdlog/spdlog.h>

#include <algorithm>
#include <array>
#include <random>

namespace idlegate {
namespace {

using namespace std::chrono_literals;

constexpr size_t kWebhookBatchBytes = size_t{512} << 10;
constexpr Duration kWebhookTimeout = 15s;
constexpr Duration kFirstBackOff = 250ms;
constexpr Duration kLongestBackOff = 10s;
constexpr Duration kLongestRetryAfter = 1h;
constexpr long kContentTooLarge = 413;

const unsigned char* Unsigned(std::string_view text) {
  return reinterpret_cast<const unsigned char*>(text.data());
}

std::string SigningKey(std::string_view secret) {
  constexpr std::string_view kPrefix = "whsec_";
  if (!secret.starts_with(kPrefix)) return std::string(secret);
  std::string text(secret.substr(kPrefix.size()));
  text.erase(text.find_last_not_of('=') + 1);
  const size_t size = text.size() * 3 / 4;
  text.append((4 - text.size() % 4) % 4, '=');
  std::string key(text.size(), '\0');
  EVP_DecodeBlock(reinterpret_cast<unsigned char*>(key.data()), Unsigned(text),
                  static_cast<int>(text.size()));
  key.resize(size);
  return key;
}

std::string Sign(std::string_view key, std::string_view content) {
  std::array<unsigned char, EVP_MAX_MD_SIZE> digest{};
  unsigned size = 0;
  HMAC(EVP_sha256(), key.data(), static_cast<int>(key.size()), Unsigned(content), content.size(),
       digest.data(), &size);
  return Base64({reinterpret_cast<const char*>(digest.data()), size});
}

}  // namespace

WebhookSink::WebhookSink(const Context& context, const WebhookConfig& config)
    : Sink("webhook", context, true),
      url_(config.url),
      key_(SigningKey(config.secret)),
      max_batch_bytes_(kWebhookBatchBytes),
      retry_(context.loop, context.on_progress),
      curl_(context.loop) {}

void WebhookSink::Pump() {
  if (busy() || backlog_.empty()) return;
  if (context_.loop.Now() < retry_at_) return retry_.SetAt(retry_at_);
  if (batch_ == 0) batch_ = backlog_.Batch(SIZE_MAX, max_batch_bytes_);

  std::string body = "[";
  for (size_t i = 0; i < batch_; ++i) body.append(backlog_[i].json) += ',';
  body.back() = ']';
  const std::string id =
      fmt::format("{}-{}-{}", context_.format.boot(), backlog_[0].seq, backlog_[batch_ - 1].seq);
  const std::string timestamp = std::to_string(std::time(nullptr));
  std::vector headers{"webhook-id: " + id, "webhook-timestamp: " + timestamp};
  if (!key_.empty()) {
    headers.push_back("webhook-signature: v1," + Sign(key_, id + '.' + timestamp + '.' + body));
  }
  request_.emplace(curl_, url_, [this](const Transfer::Outcome& outcome) { OnAnswer(outcome); });
  request_->PostJson(std::move(body), headers, kWebhookTimeout);
}

void WebhookSink::OnAnswer(const Transfer::Outcome& outcome) {
  request_.reset();
  if (outcome.succeeded()) {
    if (!std::exchange(stats_.up, true)) spdlog::info("the webhook accepts events again");
    stats_.delivered += batch_;
    backlog_.Pop(std::exchange(batch_, 0));
    back_off_ = {};
  } else if (outcome.status == kContentTooLarge && batch_ > 1) {
    ++stats_.failures;
    max_batch_bytes_ = 0;
    for (size_t i = 0; i < batch_ / 2; ++i) max_batch_bytes_ += backlog_[i].json.size();
    batch_ = 0;
  } else {
    ++stats_.failures;
    if (std::exchange(stats_.up, false)) {
      spdlog::warn("the webhook failed, and will be retried: {}", outcome.Describe());
    }
    const Duration asked = std::min(outcome.retry_after, kLongestRetryAfter);
    retry_at_ = context_.loop.Now() + std::max(NextDelay(), asked);
  }
  context_.on_progress();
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
