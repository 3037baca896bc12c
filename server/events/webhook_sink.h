// Posts events in signed batches, one at a time, until each is accepted.
#pragma once

#include <optional>
#include <string>
#include <vector>

#include "server/events/refusal_judge.h"
#include "server/events/refusal_run.h"
#include "server/events/sink.h"
#include "server/events/webhook_key.h"
#include "server/events/webhook_probes.h"
#include "server/outbound/http_client.h"

namespace idlegate {

class WebhookSink final : public Sink {
 public:
  WebhookSink(const Context& context, const WebhookConfig& config);

  void Pump() override;
  [[nodiscard]] bool busy() const override { return request_.has_value(); }
  void BeginFlush() override;
  SinkState Pause() override;
  void Resume(const SinkState& state) override;

 private:
  void Post(std::vector<Event> events, const HttpClient::Handler& done);
  void OnAnswer(const HttpAnswer& answer);
  void OnAccepted();
  void OnFailure(const HttpAnswer& answer);
  void Take(RefusalJudge::Step step);
  [[nodiscard]] bool InRun() const { return run_.Includes(refusal_, context_.loop.Now()); }
  void Halve();
  void SetAside();
  void SendRepeat();
  void SendNew();
  void BackOff(Duration asked = {});

  WebhookKey key_;
  size_t max_batch_bytes_;
  int accepted_since_ = 0;  // Batches accepted since that limit last changed.
  size_t batch_ = 0;  // Events tried and not yet accepted. A retry has the same, under the same id.
  RefusalJudge judge_;
  RefusalRun run_;
  size_t suspects_ = 0;  // In a search, the events at the front among which one is refused.
  enum class Next : uint8_t { kBatch, kRepeat, kNew } next_ = Next::kBatch;
  long refusal_ = 0;  // The status of the latest refusal.
  WebhookProbes probes_{feed_};
  Duration back_off_{};
  TimePoint retry_at_;
  bool flushing_ = false;
  Alarm retry_;
  LoopThread thread_{"webhook"};
  HttpClient client_;
  std::optional<HttpClient::RequestId> request_;
};

}  // namespace idlegate
