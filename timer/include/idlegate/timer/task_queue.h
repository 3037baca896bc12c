// Carries work from any thread to one thread's loop, and wakes that loop through an eventfd.
#pragma once

#include <idlegate/timer/callback.h>
#include <idlegate/timer/descriptor.h>

#include <cstddef>
#include <cstdint>
#include <mutex>
#include <vector>

namespace idlegate {

// Must outlive every call made on it. Tasks that are still waiting then are destroyed, not run.
class TaskQueue {
 public:
  // Throws std::system_error if no descriptor is left.
  TaskQueue();

  // Readable while tasks wait. Any number of posts between two drains cost one wake.
  [[nodiscard]] int fd() const { return wake_.fd(); }

  // Any thread. Never refuses, so it is for senders that limit themselves.
  void Post(Callback task);

  // Any thread. If `limit` tasks wait for the next Drain(), destroys `task` and returns false.
  [[nodiscard]] bool TryPost(Callback task, std::size_t limit);

  // Any thread. How often TryPost() has returned false.
  [[nodiscard]] std::uint64_t refused() const;

  // The loop's thread, and not from a task. Runs what was posted before this call, in order. An
  // exception from a task passes through; the rest stay queued and fd() stays readable.
  void Drain();

 private:
  void Wake() noexcept;
  void RunBatch();

  detail::CounterDescriptor wake_;

  mutable std::mutex mutex_;
  std::vector<Callback> posted_;  // Guarded by `mutex_`.
  std::uint64_t refused_ = 0;     // Guarded by `mutex_`.

  std::vector<Callback> batch_;  // The loop's thread only.
  std::size_t next_ = 0;         // The task of `batch_` to run next.
};

}  // namespace idlegate
