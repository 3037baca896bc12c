// Somewhere that events go, in order and at its own pace.
#pragma once

#include <functional>
#include <string_view>

#include "server/events/backlog.h"
#include "server/events/event_stats.h"

namespace idlegate {

class Sink {
 public:
  struct Context {
    EventLoop& loop;
    const EventFormat& format;
    // To be called when a delivery ends or a wait is over, never from within a call to the sink.
    std::function<void()> on_progress;
  };

  Sink(std::string_view name, const Context& context, bool keeps_messages)
      : context_(context), backlog_(context.format, keeps_messages), stats_{.name = name} {}
  virtual ~Sink() = default;

  [[nodiscard]] std::string_view name() const { return stats_.name; }
  [[nodiscard]] Backlog& backlog() { return backlog_; }

  // Starts the next delivery, if one is due.
  virtual void Pump() = 0;
  // Export() can stop it at any moment and know what went out.
  [[nodiscard]] virtual bool interruptible() const { return false; }
  // A delivery is under way, with an outcome that Export() could not tell.
  [[nodiscard]] virtual bool busy() const { return false; }
  [[nodiscard]] virtual bool flushed() const { return backlog_.empty(); }
  // The process is about to exit.
  virtual void BeginFlush() {}

  // Gives up a delivery under way. Nothing more goes out until Pump().
  virtual void Export(Encoder& out) = 0;
  virtual void Import(Decoder& in) = 0;

  [[nodiscard]] virtual SinkStats Stats() const {
    SinkStats stats = stats_;
    stats.queued_events = backlog_.size();
    stats.queued_bytes = backlog_.bytes();
    stats.dropped += backlog_.dropped();
    return stats;
  }

 protected:
  Context context_;
  Backlog backlog_;
  SinkStats stats_;
};

}  // namespace idlegate
