#include <idlegate/timer/task_queue.h>
#include <sys/eventfd.h>

#include <algorithm>
#include <iterator>
#include <utility>

namespace idlegate {
namespace {

// The room that a burst leaves behind is given back if it is for more tasks than this.
constexpr std::size_t kKeptCapacity = 1024;

}  // namespace

TaskQueue::TaskQueue() : wake_(::eventfd(0, EFD_NONBLOCK | EFD_CLOEXEC), "eventfd") {}

void TaskQueue::Post(Callback task) { static_cast<void>(TryPost(std::move(task), SIZE_MAX)); }

bool TaskQueue::TryPost(Callback task, std::size_t limit) {
  Callback::RequireTarget(task);
  const std::lock_guard lock(mutex_);
  if (posted_.size() >= limit) {
    ++refused_;
    return false;
  }
  posted_.push_back(std::move(task));
  // Under the lock, so that the task cannot run, and destroy this queue, before the write.
  if (posted_.size() == 1) Wake();
  return true;
}

std::uint64_t TaskQueue::refused() const {
  const std::lock_guard lock(mutex_);
  return refused_;
}

void TaskQueue::Drain() {
  {
    const std::lock_guard lock(mutex_);
    if (batch_.empty()) {
      batch_.swap(posted_);
    } else {
      std::ranges::move(posted_, std::back_inserter(batch_));
      posted_.clear();
    }
    wake_.Clear();
  }
  try {
    RunBatch();
  } catch (...) {
    Wake();
    throw;
  }
}

void TaskQueue::Wake() noexcept { ::eventfd_write(wake_.fd(), 1); }

void TaskQueue::RunBatch() {
  while (next_ < batch_.size()) {
    Callback task = std::move(batch_[next_++]);
    task();
  }
  next_ = 0;
  batch_.clear();
  if (batch_.capacity() > kKeptCapacity) batch_.shrink_to_fit();
}

}  // namespace idlegate
