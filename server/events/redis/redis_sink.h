// Appends the log's events to the cluster's stream in Redis, which remembers how far each boot got.
#pragma once

#include <string>

#include "server/events/redis/link.h"
#include "server/events/sink.h"

namespace idlegate {

class RedisSink final : public Sink {
 public:
  RedisSink(const Context& context, const RedisConfig& config);

  void Pump() override;
  // Redis drops what it is sent twice.
  [[nodiscard]] bool interruptible() const override { return true; }
  void BeginFlush() override;
  SinkState Pause() override;
  void Resume(const SinkState& /*state*/) override {}

 private:
  // The verbs of stream.lua. An event that is long, or found no room, is sent only after asking.
  enum class Verb : uint8_t { kAppend, kAsk, kForce };

  struct Call {
    Verb verb;
    size_t batch;  // The events at the front of the feed that it is about.
  };

  // A point in the log of this boot.
  struct Mark {
    uint64_t position = 0;
    uint64_t seq = 0;
  };

  // How many of the batch's events come before the first announcement that a crash would lose.
  size_t SafePart(size_t batch);
  void Send(const Call& call);
  void OnReply(const Call& call, const RedisReply& reply);
  void OnNoRoom(size_t limit);
  void OnDown(const std::string& cause);
  void SetAside(std::string_view cause);
  void PopThrough(uint64_t seq, size_t batch);
  void BackOff();
  void ReportTrouble(const std::string& trouble);

  const size_t max_size_;
  RedisLink link_;
  Alarm back_off_;
  Alarm idle_;  // A sink with nothing to send still trims, and looks for loss and silent nodes.

  Mark unstored_;  // The next end of the log that the store must reach for `stored_seq_` to rise.
  uint64_t stored_seq_ = 0;
  TimePoint connected_at_;
  Verb verb_ = Verb::kAsk;
  size_t batch_events_;
  Duration delay_{};
  int failed_forces_ = 0;  // Of the first event.
  bool calling_ = false;
  bool flushing_ = false;
  std::string trouble_;
};

}  // namespace idlegate
