// Writes this node's events and presence to Redis in numbered batches, and keeps its lease. Redis
// decides which changes are an `online` or `offline` of the whole cluster.
#pragma once

#include <functional>
#include <optional>
#include <string>

#include "server/events/journal.h"
#include "server/presence/change_queue.h"
#include "server/events/redis/link.h"
#include "server/events/sink.h"

namespace idlegate {

class RedisSink final : public Sink {
 public:
  static constexpr Duration kLease = std::chrono::seconds(6);

  RedisSink(const Context& context, const RedisConfig& config, Journal& journal, Presence& presence,
            std::function<void(std::string_view)> on_message);

  [[nodiscard]] ChangeQueue& changes() { return changes_; }
  // Null unless this node is a member of the cluster now.
  [[nodiscard]] RedisLink* link() { return joined_ && link_.up() ? &link_ : nullptr; }
  // Leaves the lease as it is, for the next process.
  void Stop();
  // For a takeover from a process that had no Redis: what it said is a gap in the stream, and is
  // not said again.
  void JoinLate();

  void Pump() override;
  [[nodiscard]] bool busy() const override { return busy_; }
  [[nodiscard]] bool flushed() const override;
  void BeginFlush() override { flushing_ = true; }
  // May publish events, so it comes before the other sinks' and the journal's.
  void Export(Encoder& out) override;
  void Import(Decoder& in) override;
  [[nodiscard]] SinkStats Stats() const override;

 private:
  struct Batch {
    size_t events = 0;
    size_t changes = 0;
    size_t sweep_budget = 0;
    bool ends_review = false;
  };

  // Like RedisLink::Run(), for the verbs whose reply starts with the time.
  void RunTimed(std::string_view verb, RedisWords arguments, RedisConnection::Handler done);
  void SayHello();
  void OnHello(uint64_t stored_batch, uint64_t stored_seq);
  void OnDown(const std::string& cause);
  void Renew();
  void BeginReview();
  void Send(const Batch& batch);
  void OnSynced(const Batch& batch, const RedisReply& reply);
  void Leave();
  void ReleaseJournal();
  void MarkUp();
  [[nodiscard]] bool MaySweep() const;

  Journal& journal_;
  Presence& presence_;
  ChangeQueue changes_;
  ClockOffset redis_clock_;  // One clock for all nodes, to tell which session is the newest.
  RedisLink link_;
  Alarm renewal_;

  bool joined_ = false;
  TimePoint joined_at_;
  bool busy_ = false;
  std::optional<TimePoint> holding_since_;
  bool sweep_due_ = false;
  bool flushing_ = false;
  bool left_ = false;
  std::string last_failure_;

  uint64_t sent_batch_ = 0;
  size_t sent_changes_ = 0;  // Those in `sent_batch_`, until it is known whether it ran.
  uint64_t confirmed_batch_ = 0;
  uint64_t confirmed_seq_ = 0;
  uint64_t review_batch_ = 0;  // The first of the latest review.
  uint64_t stale_below_ = 0;   // That batch, once the review is complete.
  // Redis forgot what it had confirmed. Until the review ends, presence is put back without events.
  bool restoring_ = false;
  uint64_t lost_from_ = 0;  // If not 0, the stream is owed a gap.
  uint64_t lost_to_ = 0;
};

}  // namespace idlegate
