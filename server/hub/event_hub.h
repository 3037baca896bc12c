// Turns what the workers report into numbered events and presence, and feeds them to the sinks.
#pragma once

#include <unistd.h>

#include <atomic>
#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.h"
#include "server/hub/event_state.h"
#include "server/hub/event_stats.h"
#include "server/hub/inbox.h"
#include "server/net/heap_trimmer.h"
#include "server/presence/cluster_directory.h"
#include "server/presence/local_directory.h"

namespace idlegate {

// Workers call Observer's methods. All else, and each callback, runs on the control loop.
// The loop must not run again once the hub is destroyed.
class EventHub final : public Observer, private Presence::Listener {
 public:
  // Reads `node`, `events` and `state`, which a reload cannot change. Has no outside effect until
  // Start().
  EventHub(EventLoop& loop, const Config& config, int out_fd = STDOUT_FILENO);
  ~EventHub() override;

  // Publishes `start`, or after Import() carries on where the old process stopped. Throws
  // std::runtime_error if another gateway has the `state` directory.
  void Start(SessionDirectory& sessions);
  // For shutdown, once the sessions have closed. Ends every `offline_grace`, and calls `done` when
  // the sinks have everything, or at `deadline`. A later call replaces an earlier one.
  void Flush(TimePoint deadline, std::function<void()> done);
  // At the very end. Returns how many messages were read and are neither delivered nor stored.
  uint64_t Finish();

  // Follows a reload.
  void Configure(const Config& config);
  // Why messages cannot be taken for now, if any listener has them.
  [[nodiscard]] std::string_view Obstacle() const { return has_messages_ ? log_.Obstacle() : ""; }

  [[nodiscard]] const EventFormat& format() const { return format_; }
  [[nodiscard]] const std::string& node() const { return format_.node(); }
  [[nodiscard]] const std::string& boot() const { return format_.boot(); }
  // "BOOT-HEX".
  [[nodiscard]] std::string FormatSessionId(SessionId id) const {
    return format_.FormatSessionId(id);
  }
  // Empty if `text` is malformed or of another boot.
  [[nodiscard]] std::optional<SessionId> ParseSessionId(std::string_view text) const {
    return format_.ParseSessionId(text);
  }

  [[nodiscard]] uint64_t last_seq() const { return log_.last_seq(); }
  // For a Cursor to read.
  [[nodiscard]] EventLog& log() { return log_; }
  // Calls `on_events` after each batch of new events, until it is set to nullptr. Set it only while
  // there are readers: enough for a burst is then kept, however small `events.history` is.
  void Follow(std::function<void()> on_events);

  // Usable after Start().
  [[nodiscard]] PresenceDirectory& presence();
  [[nodiscard]] EventStats Stats() const;

  // A handoff, in the old process: Freeze(), stop the workers, Export(), then Resume() or Retire().
  //
  // Optional, before Freeze(): the bulk of the state, to send while sessions still run. Until
  // Resume(), Export() leaves it out.
  [[nodiscard]] LogImage ExportHistory() { return log_.ExportAhead(); }
  // Starts no more deliveries to the webhook or Redis, and calls `done` once those under way have
  // ended, within two seconds. Sessions can run meanwhile.
  void Freeze(std::function<void()> done);
  // The whole state. What is published from here on only waits.
  // Throws std::runtime_error if the log cannot be stored.
  [[nodiscard]] EventState Export();
  // Carries on as if nothing had happened, at any point after Freeze().
  void Resume();
  // Passes what waits, and every later Publish() and Claim(), to `successor`, from the control
  // loop. Its MessagesFull() is called from any thread. Flush() then has nothing to wait for.
  void Retire(Observer& successor);
  // In the new process, in this order and before Start(). The first takes the history's directory.
  // Each throws std::runtime_error if it cannot carry on from there; the hub must then be
  // destroyed.
  void PrepareImport(const std::string& directory) { log_.Prepare(directory); }
  void Import(EventState state);
  // A claim waits for the close of a session that the old process holds. That close is published
  // late, and its client may be back first.
  void set_held_by_old_process(std::function<bool(SessionId)> held) {
    held_by_old_process_ = std::move(held);
  }

  void Publish(std::vector<SessionEvent>& events) override;
  [[nodiscard]] bool MessagesFull() const override;
  [[nodiscard]] bool LastMessagesFull() const override;
  [[nodiscard]] bool Ready() const override { return ready_; }
  [[nodiscard]] bool Backlogged() const override { return inbox_.size() >= Inbox::kBacklog; }
  [[nodiscard]] std::string SessionName(SessionId id) const override;
  void Authorize(AuthRequest request, std::function<void(AuthAnswer)> done) override;
  // A session may claim again what it holds, as after a handoff.
  void Claim(SessionId session, Identity identity, std::function<void(bool)> done) override;

 private:
  void OnChange(Presence::Change change, const Identity& identity, TimePoint time,
                std::string_view details) override;
  void OnReplaced(SessionId session) override { local_.CloseAsReplaced(session); }

  void TryClaim(SessionId session, const Identity& identity, TimePoint until,
                std::function<void(bool)> done);
  void Take(std::vector<SessionEvent>& events);
  void Apply(SessionEvent& event);
  const std::string& BodyOf(EventType type, const SessionEvent& event);
  // Pumps the sinks, trims the log and updates the senders' room, after events or a sink's
  // progress.
  void Settle();
  void OpenInbox();

  EventLoop& loop_;
  EventFormat format_;
  EventLog log_;
  Presence presence_{loop_, *this};
  LocalDirectory local_{format_, log_, presence_};
  std::vector<std::unique_ptr<Sink>> sinks_;
  std::optional<ClusterStore> store_;
  std::optional<ClusterDirectory> cluster_;
  std::optional<AuthHook> auth_;
  Inbox inbox_{loop_, [this](std::vector<SessionEvent>& events) { Take(events); }};

  // Buffers for the event in hand.
  std::string session_;
  std::string body_;

  bool has_messages_ = false;
  // For the workers: how many bytes of messages the inbox may hold.
  std::atomic<int64_t> room_ = 0;
  std::atomic<int64_t> room_for_last_ = 0;
  std::atomic<bool> ready_ = true;
  std::function<void()> follower_;
  uint64_t settled_position_ = 0;
  uint64_t untrimmed_bytes_ = 0;
  HeapTrimmer trimmer_{loop_};

  bool imported_ = false;
  bool frozen_ = false;
  std::vector<std::function<void()>> early_claims_;  // Made while the inbox is closed.
  std::atomic<Observer*> successor_ = nullptr;
  std::function<bool(SessionId)> held_by_old_process_ = [](SessionId) { return false; };
  std::function<void()> on_flushed_;
  std::function<void()> on_frozen_;

  Alarm settle_{loop_, [this] { Settle(); }};
  Alarm trim_{loop_, [this] {
                untrimmed_bytes_ = 0;
                trimmer_.Request();
              }};
  Alarm flush_deadline_{loop_, [this] { std::exchange(on_flushed_, nullptr)(); }};
  Alarm freeze_deadline_{loop_, [this] { std::exchange(on_frozen_, nullptr)(); }};
};

}  // namespace idlegate
