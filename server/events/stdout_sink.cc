#include "server/events/stdout_sink.h"

#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <system_error>

#include "server/events/codec.h"

namespace idlegate {
namespace {

// The writer gets this much at a time. The rest stays in the log.
constexpr size_t kWriterWindow = size_t{256} << 10;
constexpr Duration kLookSoon = std::chrono::milliseconds(20);
constexpr Duration kLookLater = std::chrono::seconds(1);

}  // namespace

StdoutSink::StdoutSink(const Context& context, int fd, EventTypes types, bool keeps_messages)
    : Sink("stdout", context, types, keeps_messages), fd_(fd), writer_(fd, SIZE_MAX) {}

void StdoutSink::Pump() {
  writer_.Resume();
  if (!inherited_.empty()) writer_.Write(std::exchange(inherited_, {}));
  const LineWriter::Stats stats = writer_.stats();
  LogTrouble(stats.error);
  bool more = true;
  if (stats.queued_bytes == 0) {
    feed_.Pop(writing_);
    writing_ = feed_.Batch(SIZE_MAX, kWriterWindow);
    if (writing_ == 0) return;
    size_t size = writing_;
    for (size_t i = 0; i < writing_; ++i) size += feed_[i].json.size();
    std::string lines;
    lines.reserve(size);
    for (size_t i = 0; i < writing_; ++i) lines.append(feed_[i].json) += '\n';
    writer_.Write(std::move(lines));
    more = !feed_.EndsWith(writing_);
  }
  // Otherwise the next batch of events finds the write done, which saves the loop a wake-up.
  if (flushing_ || more) {
    writer_.WhenEmpty([this] { context_.loop.Post(context_.on_progress); });
  }
  if (!look_again_.armed()) look_again_.SetIn(stats.queued_bytes == 0 ? kLookSoon : kLookLater);
}

void StdoutSink::LogTrouble(int error) {
  if (std::exchange(logged_error_, error) == error || error == 0) return;
  const bool waits = error == ENOSPC || error == EDQUOT;
  spdlog::warn("cannot write to stdout, so its events {}: {}", waits ? "wait" : "are dropped",
               std::generic_category().message(error));
}

bool StdoutSink::flushed() const { return feed_.empty() && writer_.stats().queued_bytes == 0; }

std::string StdoutSink::Pause() {
  const LineWriter::Unwritten unwritten = writer_.Pause();
  feed_.Pop(std::exchange(writing_, 0));
  return Encoder().Text(FileId()).Text(unwritten.lines).Number(unwritten.torn).Take();
}

void StdoutSink::Resume(std::string_view state) {
  Decoder in(state);
  const bool same_file = in.Text() == FileId();
  inherited_ = in.Text();
  const size_t torn = in.Number(inherited_.size());
  if (same_file) inherited_.erase(0, torn);
}

SinkStats StdoutSink::Stats() const {
  const LineWriter::Stats lines = writer_.stats();
  SinkStats stats = Sink::Stats();
  stats.up = lines.error == 0;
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
