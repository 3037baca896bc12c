// An event loop on a thread of its own, and objects that live there.
#pragma once

#include <memory>
#include <thread>
#include <utility>

#include "server/net/event_loop.h"

namespace idlegate {

class LoopThread {
 public:
  // Throws std::system_error.
  explicit LoopThread(const char* name);
  // Runs what was posted so far, and joins the thread.
  ~LoopThread();

  [[nodiscard]] EventLoop& loop() { return loop_; }

 private:
  EventLoop loop_;
  std::thread thread_;
};

// Owns a T that is made, used and destroyed only on `thread`, which must outlive this.
template <typename T>
class OnThread {
 public:
  // T's constructor gets the thread's loop, and then `arguments`.
  template <typename... Arguments>
  explicit OnThread(LoopThread& thread, Arguments... arguments) : loop_(thread.loop()) {
    loop_.Post([&loop = loop_, object = object_, ... arguments = std::move(arguments)] {
      *object = std::make_unique<T>(loop, arguments...);
    });
  }
  OnThread(const OnThread&) = delete;
  OnThread& operator=(const OnThread&) = delete;
  ~OnThread() {
    loop_.Post([object = object_] { object->reset(); });
  }

  // Calls a member function there. Calls run in order.
  template <typename Member, typename... Arguments>
  void Post(Member member, Arguments... arguments) {
    loop_.Post([object = object_, member, ... arguments = std::move(arguments)]() mutable {
      (object->get()->*member)(std::move(arguments)...);
    });
  }

 private:
  EventLoop& loop_;
  std::shared_ptr<std::unique_ptr<T>> object_ = std::make_shared<std::unique_ptr<T>>();
};

// The way back: lets another thread call an object on `loop`, for as long as that object exists.
template <typename T>
class ReturnPath {
 public:
  // The object holds `self`, which points to it.
  ReturnPath(EventLoop& loop, const std::shared_ptr<T*>& self) : loop_(loop), self_(self) {}

  template <typename Member, typename... Arguments>
  void Post(Member member, Arguments... arguments) const {
    loop_.Post([weak = self_, member, ... arguments = std::move(arguments)]() mutable {
      if (const auto self = weak.lock()) ((*self)->*member)(std::move(arguments)...);
    });
  }

 private:
  EventLoop& loop_;
  std::weak_ptr<T*> self_;
};

}  // namespace idlegate
