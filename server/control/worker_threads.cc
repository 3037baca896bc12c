#include "server/control/worker_threads.h"

#include <pthread.h>

#include <string>
#include <variant>

namespace idlegate {

WorkerThreads::WorkerThreads(EventLoop& control, Observer& observer, size_t size)
    : control_(control), shared_(observer, size) {
  shared_.hand_over = [this](size_t index, Arrival arrival) {
    Worker& worker = *workers_[index];
    worker.loop().Post(
        [&worker, arrival = std::move(arrival)] { worker.acceptor().Adopt(arrival); });
  };
  HeapTrimmer::Tune();
  shared_.memory_freed = [this] {
    control_.Post([this, alive = std::weak_ptr(alive_)] {
      if (!alive.expired()) trimmer_.Request();
    });
  };
  for (size_t index = 0; index < size; ++index) {
    workers_.push_back(std::make_unique<Worker>(Kernel::Linux(), shared_, index));
  }
}

void WorkerThreads::Start() {
  if (running()) return;
  for (const auto& worker : workers_) {
    std::thread& thread = threads_.emplace_back([&loop = worker->loop()] { loop.Run(); });
    const std::string name = "worker-" + std::to_string(worker->index());
    pthread_setname_np(thread.native_handle(), name.c_str());
  }
}

void WorkerThreads::Halt() {
  if (!running()) return;
  for (const auto& worker : workers_) worker->loop().Stop();
  for (std::thread& thread : threads_) thread.join();
  threads_.clear();
}

void WorkerThreads::Order(const std::function<void(Worker&, std::function<void()>)>& task,
                          std::function<void()> done) {
  Ask<std::monostate>(
      [task](Worker& worker, Reply<std::monostate> reply) {
        task(worker, [reply = std::move(reply)] { reply({}); });
      },
      [done = std::move(done)](const auto&) { done(); });
}

}  // namespace idlegate
