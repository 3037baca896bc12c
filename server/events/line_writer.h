// Writes lines to a descriptor that may block, from a thread of its own.
#pragma once

#include <chrono>
#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <string>
#include <string_view>
#include <thread>

namespace idlegate {

// Any thread may use it. It leaves the descriptor's flags alone, since a shell may share them. A
// line of up to PIPE_BUF bytes goes out in one write, so that other writers cannot split it.
class LineWriter {
 public:
  struct Stats {
    uint64_t queued_bytes = 0;
    uint64_t written = 0;  // Lines.
    uint64_t dropped = 0;  // Lines that were refused, or lost to a failed write.
    uint64_t failures = 0;
    int error = 0;  // The errno of the last write.
  };

  struct Unwritten {
    std::string lines;
    size_t torn = 0;  // Bytes of the first that are already out.
  };

  // Does not own `fd`.
  LineWriter(int fd, size_t capacity);
  // Drops what is queued, and never waits for a reader.
  ~LineWriter();

  // Each of `lines` ends in a newline. Drops them and returns false if `capacity` bytes wait.
  bool Write(std::string lines);
  // Returns whether the queue emptied in time.
  bool WaitUntilEmpty(std::chrono::milliseconds limit);
  // Calls `done` once, from any thread, when the queue is empty. It must not use the writer.
  void WhenEmpty(std::function<void()> done);
  // Stops writing, even in the middle of a blocked write, and returns a copy of what is left.
  Unwritten Pause();
  void Resume();

  [[nodiscard]] Stats stats() const;

 private:
  struct Shared;

  std::shared_ptr<Shared> shared_;
  std::thread thread_;
};

}  // namespace idlegate
