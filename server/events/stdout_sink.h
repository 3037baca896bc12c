// Writes events to standard output, one to a line.
#pragma once

#include <string>

#include "server/events/line_writer.h"
#include "server/events/sink.h"

namespace idlegate {

class StdoutSink final : public Sink {
 public:
  StdoutSink(const Context& context, int fd, bool keeps_messages);

  void Pump() override;
  [[nodiscard]] bool interruptible() const override { return true; }
  [[nodiscard]] bool flushed() const override;
  void BeginFlush() override { flushing_ = true; }
  void Export(Encoder& out) override;
  void Import(Decoder& in) override;
  [[nodiscard]] SinkStats Stats() const override;

 private:
  [[nodiscard]] std::string FileId() const;

  int fd_;
  std::string inherited_;  // What the old process had left to write.
  bool flushing_ = false;
  LineWriter writer_;
};

}  // namespace idlegate
