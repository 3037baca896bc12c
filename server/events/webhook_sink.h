// Posts events in signed batches, one at a time, until each is accepted.
#pragma once

#include <optional>
#include <string>

#include "server/events/curl_driver.h"
#include "server/events/sink.h"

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
  void OnAnswer(const Transfer::Outcome& outcome);
  Duration NextDelay();

  std::string url_;
  std::string key_;  // Empty: unsigned.
  size_t max_batch_bytes_;
  size_t batch_ = 0;  // Events tried and not yet accepted. A retry has the same, under the same id.
  Duration back_off_{};
  TimePoint retry_at_;
  bool flushing_ = false;
  Alarm retry_;
  CurlDriver curl_;
  std::optional<Transfer> request_;
};

}  // namespace idlegate
