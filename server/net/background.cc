#include "server/net/background.h"

#include <atomic>
#include <map>
#include <mutex>
#include <system_error>
#include <thread>

namespace idlegate {
namespace {

std::atomic<size_t> running_calls = 0;

}  // namespace

struct Background::Owner : std::enable_shared_from_this<Owner> {
  explicit Owner(EventLoop& its_loop) : loop(&its_loop) {}

  void Report(uint64_t call, std::exception_ptr failure) {
    const std::lock_guard lock(mutex);
    if (loop == nullptr) return;
    loop->Post([self = shared_from_this(), call, failure = std::move(failure)] {
      if (const auto entry = self->waiting.extract(call)) entry.mapped()(failure);
    });
  }

  std::mutex mutex;
  EventLoop* loop;  // Under `mutex`. Null once the Background is gone.
  // Only the loop's thread uses these.
  std::map<uint64_t, std::function<void(const std::exception_ptr&)>> waiting;
  uint64_t last_call = 0;
};

Background::Background(EventLoop& loop) : owner_(std::make_shared<Owner>(loop)) {}

Background::~Background() {
  owner_->waiting.clear();
  const std::lock_guard lock(owner_->mutex);
  owner_->loop = nullptr;
}

bool Background::AnyRunning() { return running_calls != 0; }

void Background::Start(std::function<void()> work,
                       std::function<void(const std::exception_ptr&)> done) {
  const uint64_t call = ++owner_->last_call;
  owner_->waiting[call] = std::move(done);
  ++running_calls;
  try {
    std::thread([owner = owner_, call, work = std::move(work)]() mutable {
      std::exception_ptr failure;
      try {
        std::exchange(work, nullptr)();
      } catch (const std::exception&) {
        failure = std::current_exception();
      }
      owner->Report(call, std::move(failure));
      --running_calls;
    }).detach();
  } catch (const std::system_error&) {
    --running_calls;
    owner_->Report(call, std::current_exception());
  }
}

}  // namespace idlegate
