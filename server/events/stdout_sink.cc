#include "server/events/stdout_sink.h"

#include <spdlog/spdlog.h>
#include <sys/stat.h>

#include <stdexcept>
#include <system_error>

namespace idlegate {
namespace {

// The writer gets this much at a time. The rest stays in the log.
constexpr size_t kWriterWindow = size_t{256} << 10;
constexpr Duration kLookSoon = std::chrono::milliseconds(20);
constexpr Duration kLookLater = std::chrono::seconds(1);

struct stat FileOf(int fd) {
  struct stat file{};
  fstat(fd, &file);
  return file;
}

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

SinkState StdoutSink::Pause() {
  LineWriter::Unwritten unwritten = writer_.Pause();
  feed_.Pop(std::exchange(writing_, 0));
  const auto file = FileOf(fd_);
  return {file.st_dev, file.st_ino, std::move(unwritten.lines), unwritten.torn};
}

void StdoutSink::Resume(const SinkState& state) {
  if (state.written > state.lines.size())
    throw std::runtime_error("event data holds an impossible stdout");
  const auto file = FileOf(fd_);
  const bool same_file = file.st_dev == state.device && file.st_ino == state.inode;
  inherited_ = state.lines.substr(same_file ? state.written : 0);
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

}  // namespace idlegate
