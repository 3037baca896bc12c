// Posts events in signed batches, one at a time, until each is accepted.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/events/sink.h"
#include "server/events/webhook_key.h"
#include "server/outbound/http_client.h"

namespace idlegate {

class WebhookSink final : public Sink {
 public:
  WebhookSink(const Context& context, const WebhookConfig& config);

  void Pump() override;
  [[nodiscard]] bool busy() const override { return request_.has_value(); }
  void BeginFlush() override;
  void Export(Encoder& out) override;
  void Import(Decoder& in) override;

 private:
  void OnAnswer(const HttpAnswer& answer);
  void OnFailure(const HttpAnswer& answer);
  Duration NextDelay();

  WebhookKey key_;
  size_t max_batch_bytes_;
  size_t batch_ = 0;  // Events tried and not yet accepted. A retry has the same, under the same id.
  Duration back_off_{};
  TimePoint retry_at_;
  bool flushing_ = false;
  Alarm retry_;
  LoopThread thread_{"webhook"};
  HttpClient client_;
  std::optional<HttpClient::RequestId> request_;
};

}  // namespace idlegate
