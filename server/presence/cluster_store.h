// Keeps this node's presence and its lease in Redis, in numbered batches. Redis decides which
// changes are an `online` or `offline` of the whole cluster, and those go into the log.
#pragma once

#include <functional>
#include <string>

#include "server/events/event_log.h"
#include "server/events/redis/link.h"
#include "server/events/sink.h"
#include "server/presence/change_queue.h"

namespace idlegate {

class ClusterStore {
 public:
  struct Handlers {
    // Pump() may have more to do, and the log may have grown. Never called from within a call.
    std::function<void()> on_progress;
    std::function<void(std::string_view)> on_message;
  };

  // What a takeover carries, besides the queue.
  struct Progress {
    uint64_t sent_batch = 0;
    size_t sent_changes = 0;  // Those in `sent_batch`, until it is known whether it ran.
    uint64_t confirmed_batch = 0;
    // Redis forgot what it had confirmed. Until the review ends, presence goes back without events.
    bool restoring = false;
    // These two are on Redis's clock, in microseconds. `lost_at` is the last `confirmed_at` before
    // a loss. While it is set, a holding in Redis that this node lacks has already been announced.
    uint64_t confirmed_at = 0;
    uint64_t lost_at = 0;
    uint64_t swept_batch = 0;  // The last batch that took stale or lost holdings offline.
    // The `order` and `seq` of the last `online` or `offline` that went into the log.
    uint64_t logged_order = 0;
    uint64_t logged_seq = 0;
  };

  struct State {
    ChangeQueue::State queue;
    Progress progress;
  };

  ClusterStore(EventLoop& loop, const EventFormat& format, const RedisConfig& config, EventLog& log,
               Presence& presence, Handlers handlers);

  [[nodiscard]] ChangeQueue& changes() { return changes_; }
  // Null unless this node is a member of the cluster now.
  [[nodiscard]] RedisLink* link() { return joined_ && link_.up() ? &link_ : nullptr; }
  // The metrics show both of Redis's jobs as one sink.
  void AddTo(SinkStats& stats) const;

  // Sends the next batch, if one is due.
  void Pump();
  [[nodiscard]] bool busy() const { return busy_; }
  // The process is about to exit, so the node leaves once its changes are out.
  void BeginFlush() { flushing_ = true; }
  [[nodiscard]] bool flushed() const { return left_ || (!joined_ && changes_.size() == 0); }

  // For a takeover. Nothing more goes into the log until Pump().
  State Export();
  // Throws std::runtime_error if the state is impossible.
  void Import(State state);
  // For a takeover from a process that had no Redis: what it announced is not announced again.
  void JoinLate() { progress_.restoring = true; }
  // Leaves the lease as it is, for the next process.
  void Stop();

 private:
  struct Batch {
    size_t changes = 0;
    size_t sweep_budget = 0;
    bool ends_review = false;
  };

  // Like RedisLink::Run(), for the verbs whose reply starts with the time.
  void RunTimed(std::string_view verb, RedisWords arguments, RedisConnection::Handler done);
  void SayHello();
  void OnHello(const RedisReply& reply);
  void OnDown(const std::string& cause);
  void Renew();
  void BeginReview();
  void Send(const Batch& batch);
  void OnSynced(const Batch& batch, const RedisReply& reply);
  // Logs the events of the last batch, once a reply to `hello` or `sync` shows that it ran.
  void Confirm(const RedisReply& reply);
  void Leave();
  void MarkUp();
  [[nodiscard]] bool MaySweep() const;

  EventLoop& loop_;
  const EventFormat& format_;
  EventLog& log_;
  Presence& presence_;
  std::function<void()> on_progress_;
  ChangeQueue changes_;
  ClockOffset redis_clock_;  // One clock for all nodes, to tell which session is the newest.
  RedisLink link_;
  Alarm renewal_;
  Alarm others_restoring_;

  Progress progress_;
  bool joined_ = false;
  TimePoint joined_at_;
  uint64_t greeted_at_ = 0;  // The same moment on Redis's clock.
  bool busy_ = false;
  bool exported_ = false;
  bool sweep_due_ = false;
  bool flushing_ = false;
  bool left_ = false;
  uint64_t review_batch_ = 0;  // The first batch of the latest review.
  uint64_t stale_below_ = 0;   // After a review, holdings from earlier batches are stale.

  bool up_ = false;
  uint64_t failures_ = 0;
  std::string last_failure_;
};

}  // namespace idlegate
