// Somewhere that events go, in order and at its own pace.
#pragma once

#include <functional>
#include <string_view>

#include "server/events/feed.h"

namespace idlegate {

struct SinkStats {
  std::string_view name;  // "stdout", "webhook" or "redis".
  bool up = true;         // Its last attempt worked.
  uint64_t queued_events = 0;
  uint64_t queued_bytes = 0;
  uint64_t delivered = 0;
  uint64_t dropped = 0;
  uint64_t set_aside = 0;
  uint64_t failures = 0;
};

// What a sink passes to the next process in a takeover, besides its place in the log.
struct SinkState {
  // Of stdout: the file, the lines that have left the log and are not written yet, and how many
  // bytes of the first of them the file already has.
  uint64_t device = 0;
  uint64_t inode = 0;
  std::string lines;
  size_t written = 0;
  // Of the webhook: how many events its next attempt repeats, and when.
  size_t batch = 0;
  TimePoint retry_at;
};

class Sink {
 public:
  struct Context {
    EventLoop& loop;
    const EventFormat& format;
    EventLog& log;
    // To be called when a delivery ends or a wait is over, never from within a call to the sink.
    std::function<void()> on_progress;
  };

  Sink(std::string_view name, const Context& context, EventTypes types, bool keeps_messages)
      : context_(context),
        feed_(context.log, std::string(name), types, keeps_messages, context.on_progress),
        stats_{.name = name} {}
  virtual ~Sink() = default;

  [[nodiscard]] std::string_view name() const { return stats_.name; }

  // Starts the next delivery, if one is due.
  virtual void Pump() = 0;
  // Pause() can stop it at any moment and know what went out.
  [[nodiscard]] virtual bool interruptible() const { return false; }
  // A delivery is under way, with an outcome that Pause() could not tell.
  [[nodiscard]] virtual bool busy() const { return false; }
  [[nodiscard]] virtual bool flushed() const { return feed_.empty(); }
  // The process is about to exit.
  virtual void BeginFlush() {}

  // For a takeover. Gives up a delivery under way, and nothing more goes out until Pump().
  virtual SinkState Pause() = 0;
  // In the next process. Throws std::runtime_error if the state is impossible.
  virtual void Resume(const SinkState& state) = 0;

  [[nodiscard]] virtual SinkStats Stats() const {
    SinkStats stats = stats_;
    stats.queued_events = feed_.waiting_events();
    stats.queued_bytes = feed_.waiting_bytes();
    stats.dropped += feed_.dropped();
    return stats;
  }

 protected:
  Context context_;
  Feed feed_;
  SinkStats stats_;
};

}  // namespace idlegate
