// Writes events to standard output, one to a line.
#pragma once

#include <string>

#include "server/events/line_writer.h"
#include "server/events/sink.h"

namespace idlegate {

class StdoutSink final : public Sink {
 public:
  StdoutSink(const Context& context, int fd, EventTypes types, bool keeps_messages);

  void Pump() override;
  [[nodiscard]] bool interruptible() const override { return true; }
  [[nodiscard]] bool flushed() const override;
  void BeginFlush() override { flushing_ = true; }
  SinkState Pause() override;
  void Resume(const SinkState& state) override;
  [[nodiscard]] SinkStats Stats() const override;

 private:
  void LogTrouble(int error);

  int fd_;
  std::string inherited_;  // What the old process had left to write.
  size_t writing_ = 0;     // Events that the writer has, and the feed still counts as waiting.
  bool flushing_ = false;
  int logged_error_ = 0;
  Alarm look_again_{context_.loop, context_.on_progress};
  LineWriter writer_;
};

}  // namespace idlegate
