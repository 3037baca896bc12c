#include "server/worker/heap.h"

#include <malloc.h>

#include <cstdlib>

namespace idlegate::heap {
namespace {

constexpr int kTrimThreshold = 512 << 10;

}  // namespace

void Tune() {
  // Left alone, glibc raises the thresholds after a burst, and each thread then keeps up to 64 MiB.
  mallopt(M_MMAP_THRESHOLD, 2 * kTrimThreshold);
  mallopt(M_TRIM_THRESHOLD, kTrimThreshold);
  mallopt(M_TOP_PAD, 8 << 10);
}

// It happens when a free leaves the end past the threshold.
void ShortenOwn() {
  void* volatile block = std::malloc(kTrimThreshold);
  std::free(block);
}

}  // namespace idlegate::heap
