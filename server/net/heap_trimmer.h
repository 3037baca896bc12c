// Has glibc's allocator give memory back after a burst, which by itself it does not.
#pragma once

#include <malloc.h>

#include <cstdlib>
#include <utility>

#include "server/net/background.h"

namespace idlegate {

// A trim walks every thread's heap, which after a burst takes tens of milliseconds.
class HeapTrimmer {
 public:
  explicit HeapTrimmer(EventLoop& loop) : background_(loop) {}

  // Once, before the workers start. Left alone, glibc raises its thresholds after a burst, and
  // each thread then keeps up to 64 MiB.
  static void Tune() {
    mallopt(M_MMAP_THRESHOLD, 2 * kTrimThreshold);
    mallopt(M_TRIM_THRESHOLD, kTrimThreshold);
    mallopt(M_TOP_PAD, 8 << 10);
  }

  // Releases the free end of the calling thread's heap, which no other thread can. glibc does that
  // when a free leaves the end past the threshold.
  static void ShortenOwnHeap() {
    void* volatile block = std::malloc(kTrimThreshold);
    std::free(block);
  }

  // Releases the free pages between live ones, on another thread. Requests that arrive during a
  // trim share the next one.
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
  static constexpr int kTrimThreshold = 512 << 10;

  Background background_;
  bool running_ = false;
  bool requested_ = false;
};

}  // namespace idlegate
