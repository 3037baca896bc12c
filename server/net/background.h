// Runs calls that may block, each on a thread of its own, and brings their results to a loop.
#pragma once

#include <functional>
#include <future>
#include <memory>

#include "server/net/event_loop.h"

namespace idlegate {

// Lives on its loop. A call such as getaddrinfo cannot be cancelled, so the threads may outlive it.
// Their results are then dropped.
class Background {
 public:
  explicit Background(EventLoop& loop);
  Background(const Background&) = delete;
  Background& operator=(const Background&) = delete;
  ~Background();

  // `work` must own all that it uses. `done` runs in a later turn of the loop, and its future
  // rethrows what `work` threw, or why no thread could be started.
  template <typename Result>
  void Run(std::function<Result()> work, std::function<void(std::future<Result>)> done) {
    const auto result = std::make_shared<std::promise<Result>>();
    Start([result, work = std::move(work)] { result->set_value(work()); },
          [result, done = std::move(done)](const std::exception_ptr& failure) {
            if (failure) result->set_exception(failure);
            done(result->get_future());
          });
  }

  // Whether a call of any Background is still running.
  static bool AnyRunning();

 private:
  struct Owner;

  void Start(std::function<void()> work, std::function<void(const std::exception_ptr&)> done);

  std::shared_ptr<Owner> owner_;
};

}  // namespace idlegate
