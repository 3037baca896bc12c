#include "server/events/line_writer.h"

#include <poll.h>
#include <pthread.h>
#include <sys/stat.h>
#include <unistd.h>

#include <algorithm>
#include <cerrno>
#include <climits>
#include <condition_variable>
#include <csignal>
#include <mutex>
#include <utility>

namespace idlegate {
namespace {

using namespace std::chrono_literals;

// Interrupts a blocked write. The signal is ignored by default, and the gateway has no other use
// for it.
constexpr int kInterruptSignal = SIGURG;
// Only a hung file system keeps a write from being interrupted for this long.
constexpr int kInterruptTries = 200;
constexpr auto kFullDiskRetry = 500ms;

void ListenOnlyForInterrupts() {
  struct sigaction action{};
  action.sa_handler = [](int) {};
  sigaction(kInterruptSignal, &action, nullptr);
  sigset_t blocked;
  sigfillset(&blocked);
  sigdelset(&blocked, kInterruptSignal);
  pthread_sigmask(SIG_SETMASK, &blocked, nullptr);
}

// As many whole lines as a pipe takes in one piece, or else one long line.
std::string_view AtomicPart(std::string_view lines) {
  const size_t end = lines.rfind('\n', PIPE_BUF - 1);
  return lines.substr(0, (end != std::string_view::npos ? end : lines.find('\n')) + 1);
}

bool IsRegularFile(int fd) {
  struct stat status{};
  return fstat(fd, &status) == 0 && S_ISREG(status.st_mode);
}

uint64_t CountLines(std::string_view text) {
  uint64_t count = 0;
  for (size_t at = 0; (at = text.find('\n', at)) != std::string_view::npos; ++at) ++count;
  return count;
}

}  // namespace

// The thread owns a share, since it outlives the writer if its write cannot be interrupted.
struct LineWriter::Shared {
  Shared(int descriptor, size_t max_bytes) : fd(descriptor), capacity(max_bytes) {}

  [[nodiscard]] size_t queued() const { return current.size() - done + next.size(); }

  void Run() {
    ListenOnlyForInterrupts();
    std::unique_lock lock(mutex);
    while (true) {
      work.wait(lock, [this] { return stopping || (!paused && queued() != 0); });
      if (stopping) return;
      if (current.empty()) current.swap(next);
      WriteSome(lock);
      if (done == current.size()) {
        std::string().swap(current);
        done = 0;
      }
      if (queued() == 0 && when_empty) std::exchange(when_empty, nullptr)();
      progress.notify_all();
    }
  }

  void WriteSome(std::unique_lock<std::mutex>& lock) {
    const std::string_view rest = std::string_view(current).substr(done);
    // Linux does not interleave writes to a regular file, whatever their size.
    const std::string_view part = regular_file ? rest : AtomicPart(rest);
    writing = true;
    lock.unlock();
    const ssize_t count = write(fd, part.data(), part.size());
    const int error = count < 0 ? errno : 0;
    // Whoever shares the descriptor may have made it non-blocking.
    pollfd writable{.fd = fd, .events = POLLOUT};
    if (error == EAGAIN) poll(&writable, 1, -1);
    lock.lock();
    writing = false;
    if (error == EAGAIN || error == EINTR) return;

    stats.error = error;
    if (error == 0) {
      stats.written += CountLines(part.substr(0, count));
      done += count;
      return;
    }
    ++stats.failures;
    if (error == ENOSPC || error == EDQUOT) {
      work.wait_for(lock, kFullDiskRetry, [this] { return stopping; });
    } else {
      stats.dropped += CountLines(std::string_view(current).substr(done));
      done = current.size();
    }
  }

  // Returns whether the thread is out of write().
  bool Interrupt(std::unique_lock<std::mutex>& lock, std::thread& thread) {
    // A signal that comes just before the write is lost, so it is repeated.
    for (int tries = 0; writing && tries < kInterruptTries; ++tries) {
      pthread_kill(thread.native_handle(), kInterruptSignal);
      progress.wait_for(lock, 1ms);
    }
    return !writing;
  }

  const int fd;
  const bool regular_file = IsRegularFile(fd);
  const size_t capacity;
  std::mutex mutex;
  std::condition_variable work;
  std::condition_variable progress;
  std::string current;  // Only the thread changes it, so it can write from it unlocked.
  size_t done = 0;      // Bytes of `current`.
  std::string next;
  std::function<void()> when_empty;
  Stats stats;
  bool writing = false;
  bool paused = false;
  bool stopping = false;
};

LineWriter::LineWriter(int fd, size_t capacity)
    : shared_(std::make_shared<Shared>(fd, capacity)), thread_(&Shared::Run, shared_) {}

LineWriter::~LineWriter() {
  std::unique_lock lock(shared_->mutex);
  shared_->stopping = true;
  shared_->when_empty = nullptr;
  shared_->work.notify_one();
  const bool ends = shared_->Interrupt(lock, thread_);
  lock.unlock();
  ends ? thread_.join() : thread_.detach();
}

bool LineWriter::Write(std::string lines) {
  {
    const std::lock_guard lock(shared_->mutex);
    if (shared_->queued() >= shared_->capacity) {
      shared_->stats.dropped += CountLines(lines);
      return false;
    }
    if (!lines.empty() && lines.back() != '\n') lines += '\n';
    if (shared_->next.empty()) {
      shared_->next.swap(lines);
    } else {
      shared_->next += lines;
    }
  }
  shared_->work.notify_one();
  return true;
}

bool LineWriter::WaitUntilEmpty(std::chrono::milliseconds limit) {
  std::unique_lock lock(shared_->mutex);
  return shared_->progress.wait_for(lock, limit, [this] { return shared_->queued() == 0; });
}

void LineWriter::WhenEmpty(std::function<void()> done) {
  const std::lock_guard lock(shared_->mutex);
  if (shared_->queued() == 0) return done();
  shared_->when_empty = std::move(done);
}

LineWriter::Unwritten LineWriter::Pause() {
  std::unique_lock lock(shared_->mutex);
  shared_->paused = true;
  shared_->Interrupt(lock, thread_);
  const std::string_view out = std::string_view(shared_->current).substr(0, shared_->done);
  const size_t line_start = out.rfind('\n') + 1;
  return {shared_->current.substr(line_start) + shared_->next, out.size() - line_start};
}

void LineWriter::Resume() {
  const std::lock_guard lock(shared_->mutex);
  if (std::exchange(shared_->paused, false)) shared_->work.notify_one();
}

LineWriter::Stats LineWriter::stats() const {
  const std::lock_guard lock(shared_->mutex);
  Stats stats = shared_->stats;
  stats.queued_bytes = shared_->queued();
  return stats;
}

}  // namespace idlegate
