#include "server/events/stdout_sink.h"

#include <sys/stat.h>

namespace idlegate {
namespace {

// The writer gets this much at a time. The rest stays in the backlog, which knows about gaps.
constexpr size_t kWriterWindow = size_t{256} << 10;

}  // namespace

StdoutSink::StdoutSink(const Context& context, int fd, bool keeps_messages)
    : Sink("stdout", context, keeps_messages), fd_(fd), writer_(fd, SIZE_MAX) {}

void StdoutSink::Pump() {
  writer_.Resume();
  if (!inherited_.empty()) writer_.Write(std::exchange(inherited_, {}));
  if (!backlog_.empty() && writer_.stats().queued_bytes < kWriterWindow) {
    const size_t count = backlog_.Batch(SIZE_MAX, kWriterWindow);
    std::string lines;
    lines.reserve(std::min(backlog_.bytes(), kWriterWindow) + count);
    for (size_t i = 0; i < count; ++i) lines.append(backlog_[i].json) += '\n';
    backlog_.Pop(count);
    writer_.Write(lines);
  }
  // Most batches need no second wake-up of the loop.
  if (flushing_ ? !flushed() : !backlog_.empty()) {
    writer_.WhenEmpty([this] { context_.loop.Post(context_.on_progress); });
  }
}

bool StdoutSink::flushed() const { return backlog_.empty() && writer_.stats().queued_bytes == 0; }

void StdoutSink::Export(Encoder& out) {
  const LineWriter::Unwritten unwritten = writer_.Pause();
  out.Text(FileId()).Text(unwritten.lines).Number(unwritten.torn);
  backlog_.Export(out);
}

void StdoutSink::Import(Decoder& in) {
  const bool same_file = in.Text() == FileId();
  inherited_ = in.Text();
  const size_t torn = in.Number(inherited_.size());
  if (same_file) inherited_.erase(0, torn);
  backlog_.Import(in);
}

SinkStats StdoutSink::Stats() const {
  const LineWriter::Stats lines = writer_.stats();
  SinkStats stats = Sink::Stats();
  stats.up = lines.error == 0;
  stats.queued_bytes += lines.queued_bytes;
  stats.delivered = lines.written;
  stats.dropped += lines.dropped;
  stats.failures = lines.failures;
  return stats;
}

std::string StdoutSink::FileId() const {
  struct stat file{};
  fstat(fd_, &file);
  return Encoder().Number(file.st_dev).Number(file.st_ino).Take();
}

}  // namespace idlegate
