// The worker threads: starting and halting them, and asking them all one thing.
#pragma once

#include <functional>
#include <memory>
#include <thread>
#include <unordered_map>
#include <vector>

#include "server/net/heap_trimmer.h"
#include "server/worker/worker.h"

namespace idlegate {

// Lives on the control loop.
class WorkerThreads {
 public:
  template <typename Answer>
  using Reply = std::function<void(Answer)>;

  WorkerThreads(EventLoop& control, Observer& observer, size_t size);
  ~WorkerThreads() { Halt(); }

  void Start();
  // Returns once the threads have ended. Until Start(), the workers may be used directly.
  void Halt();
  [[nodiscard]] bool running() const { return !threads_.empty(); }

  // Each worker runs `question` and replies once, then or later. `done` gets all the answers.
  template <typename Answer>
  void Ask(const std::function<void(Worker&, Reply<Answer>)>& question,
           std::function<void(std::vector<Answer>)> done) {
    struct Round {
      std::vector<Answer> answers;
      size_t missing;
      std::function<void(std::vector<Answer>)> done;
    };
    // Only the control loop holds it, so that `done` is never destroyed on a worker.
    const uint64_t number = ++last_round_;
    rounds_[number] =
        std::make_shared<Round>(Round{std::vector<Answer>(size()), size(), std::move(done)});
    for (size_t i = 0; i < size(); ++i) {
      const Reply<Answer> reply = [this, number, i](Answer answer) {
        control_.Post(
            [this, alive = std::weak_ptr(alive_), number, i, answer = std::move(answer)]() mutable {
              if (alive.expired()) return;
              const auto round = std::static_pointer_cast<Round>(rounds_.at(number));
              round->answers[i] = std::move(answer);
              if (--round->missing != 0) return;
              rounds_.erase(number);
              round->done(std::move(round->answers));
            });
      };
      workers_[i]->loop().Post(
          [&worker = *workers_[i], question, reply] { question(worker, reply); });
    }
  }
  // The same, where there is nothing to tell but that it is done.
  void Order(const std::function<void(Worker&, std::function<void()>)>& task,
             std::function<void()> done);

  [[nodiscard]] size_t size() const { return workers_.size(); }
  [[nodiscard]] const std::vector<std::unique_ptr<Worker>>& workers() const { return workers_; }
  [[nodiscard]] SharedState& shared() { return shared_; }

 private:
  EventLoop& control_;
  HeapTrimmer trimmer_{control_};
  SharedState shared_;
  std::vector<std::unique_ptr<Worker>> workers_;
  std::vector<std::thread> threads_;
  std::unordered_map<uint64_t, std::shared_ptr<void>> rounds_;
  uint64_t last_round_ = 0;
  const std::shared_ptr<bool> alive_ = std::make_shared<bool>();
};

}  // namespace idlegate
