// Has glibc give the free pages between live ones back to the system, on another thread.
#pragma once

#include <malloc.h>

#include <utility>

#include "server/net/background.h"

namespace idlegate {

// A trim walks every thread's heap, which after a burst takes tens of milliseconds.
class HeapTrimmer {
 public:
  explicit HeapTrimmer(EventLoop& loop) : background_(loop) {}

  // Requests that arrive during a trim share the next one.
  void Request() {
    requested_ = true;
    if (std::exchange(running_, true)) return;
    requested_ = false;
    background_.Run<int>([] { return malloc_trim(0); },
                         [this](std::future<int>) {
                           running_ = false;
                           if (requested_) Request();
                         });
  }

 private:
  Background background_;
  bool running_ = false;
  bool requested_ = false;
};

}  // namespace idlegate
