// Carries the workers' events through presence and the journal to the sinks.
#pragma once

#include <atomic>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "server/events/auth_hook.h"
#include "server/events/inbox.h"
#include "server/events/local_directory.h"
#include "server/events/redis/cluster_directory.h"
#include "server/events/sink.h"
#include "server/net/heap_trimmer.h"

namespace idlegate {

// The control loop's side of EventHub, whose header documents the calls that they share.
class Pipeline final : private Presence::Listener {
 public:
  // Senders of messages pause while this much waits on a path that may not drop it.
  static constexpr size_t kMaxMessageBytes = size_t{8} << 20;
  // What the history keeps at least while it is followed.
  static constexpr size_t kFollowedEvents = 65536;

  Pipeline(EventLoop& loop, const Config& config, int out_fd);
  ~Pipeline();

  void Start(SessionDirectory& sessions);
  void Flush(TimePoint deadline, std::function<void()> done);
  void Follow(std::function<void()> on_events);
  std::string ExportHistory();
  void Freeze(std::function<void()> done);
  std::string Export();
  void Resume();
  void Retire(Observer& successor);
  void ImportHistory(std::string_view history);
  void Import(std::string_view state);

  void Authorize(const AuthRequest& request, std::function<void(AuthAnswer)> done);
  void Claim(SessionId session, const Identity& identity, std::function<void(bool)> done);

  // These three are for any thread.
  [[nodiscard]] EventLoop& loop() { return loop_; }
  [[nodiscard]] Inbox& inbox() { return inbox_; }
  [[nodiscard]] bool MessagesFull() const;

  [[nodiscard]] const EventFormat& format() const { return format_; }
  [[nodiscard]] Journal& journal() { return journal_; }
  [[nodiscard]] PresenceDirectory& directory();
  [[nodiscard]] EventStats Stats();

 private:
  void OnChange(Presence::Change change, const Identity& identity, TimePoint time,
                std::string_view details) override;
  void OnReplaced(SessionId session) override;

  void TryClaim(SessionId session, const Identity& identity, TimePoint until,
                std::function<void(bool)> done);
  void Take(std::vector<SessionEvent>& events);
  void Apply(const SessionEvent& event);
  void Report(EventType type, const SessionEvent& event);
  // Does all that new events or a sink's progress may have made possible.
  void Settle();
  void EndFlush();
  void EndFreeze();
  void OpenInbox();

  EventLoop& loop_;
  const size_t history_;
  EventFormat format_;
  Journal journal_;
  Presence presence_;
  LocalDirectory local_;
  std::vector<std::unique_ptr<Sink>> sinks_;
  RedisSink* redis_ = nullptr;  // The first of `sinks_`, if there is one.
  std::optional<ClusterDirectory> cluster_;
  std::optional<AuthHook> auth_;
  Inbox inbox_;

  std::string body_;
  std::atomic<size_t> message_bytes_ = 0;  // Past the inbox.
  std::function<void()> follower_;
  uint64_t settled_seq_ = 0;
  size_t untrimmed_events_ = 0;
  HeapTrimmer trimmer_{loop_};

  uint64_t sent_ahead_ = 0;  // The last event of ExportHistory().
  bool imported_ = false;
  bool frozen_ = false;
  std::vector<std::function<void()>> early_claims_;  // Made while the inbox is closed.
  std::atomic<Observer*> successor_ = nullptr;
  std::function<void()> on_flushed_;
  std::function<void()> on_frozen_;

  Alarm settle_;
  Alarm trim_;
  Alarm flush_deadline_;
  Alarm freeze_deadline_;
};

}  // namespace idlegate
