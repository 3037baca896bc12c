// Turns what the workers report into numbered events and presence, and feeds them to the sinks.
#pragma once

#include <unistd.h>

#include <cstdint>
#include <functional>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "config/config.h"
#include "server/events/event.h"
#include "server/events/event_stats.h"
#include "server/events/presence_directory.h"
#include "server/worker/observer.h"
#include "server/worker/session_directory.h"

namespace idlegate {

class EventLoop;
class Pipeline;

// But for the calls of Observer, it is used from the control loop, where each callback runs too.
// The loop must not run again once the hub is destroyed.
class EventHub final : public Observer {
 public:
  // Reads `node` and `events`, which a reload cannot change. Has no outside effect until Start().
  EventHub(EventLoop& loop, const Config& config, int out_fd = STDOUT_FILENO);
  ~EventHub() override;

  // Publishes `start`, or after Import() carries on where the old process stopped.
  void Start(SessionDirectory& sessions);
  // For shutdown, once the sessions have closed. Ends every `offline_grace`, and calls `done` when
  // the sinks have everything, or at `deadline`. A later call replaces an earlier one.
  void Flush(TimePoint deadline, std::function<void()> done);

  [[nodiscard]] const std::string& node() const;
  [[nodiscard]] const std::string& boot() const;
  // "BOOT-HEX".
  [[nodiscard]] std::string FormatSessionId(SessionId id) const;
  // Empty if `text` is malformed or of another boot.
  [[nodiscard]] std::optional<SessionId> ParseSessionId(std::string_view text) const;

  [[nodiscard]] uint64_t last_seq() const;
  // The events that follow `after`, ending with the one that reaches `max_bytes`. A gap stands in
  // for those no longer kept. The `seq` of the last is the next call's `after`.
  [[nodiscard]] std::vector<EventPtr> ReadHistory(uint64_t after, size_t max_bytes) const;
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
  [[nodiscard]] std::string ExportHistory();
  // Starts no more deliveries to the webhook or Redis, and calls `done` once those under way have
  // ended, within two seconds. Sessions can run meanwhile.
  void Freeze(std::function<void()> done);
  // The whole state, with its format's version. What is published from here on only waits.
  [[nodiscard]] std::string Export();
  // Carries on as if nothing had happened, at any point after Freeze().
  void Resume();
  // Passes what waits, and every later Publish() and Claim(), to `successor`, from the control
  // loop. Its MessagesFull() is called from any thread. Flush() then has nothing to wait for.
  void Retire(Observer& successor);
  // In the new process, in this order and before Start(). Each throws std::runtime_error if its
  // bytes are damaged or of an unknown version; the hub must then be destroyed.
  void ImportHistory(std::string_view history);
  void Import(std::string_view state);

  void Publish(std::vector<SessionEvent>& events) override;
  [[nodiscard]] bool MessagesFull() const override;
  [[nodiscard]] bool Backlogged() const override;
  void Authorize(AuthRequest request, std::function<void(AuthAnswer)> done) override;
  // A session may claim again what it holds, as after a handoff.
  void Claim(SessionId session, Identity identity, std::function<void(bool)> done) override;

 private:
  std::unique_ptr<Pipeline> pipeline_;
};

}  // namespace idlegate
