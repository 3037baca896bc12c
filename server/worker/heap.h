// Has glibc's allocator give memory back after a burst, which by itself it does not.
#pragma once

namespace idlegate::heap {

// Once, before the workers start.
void Tune();
// Releases the free end of the calling thread's own heap, which no other thread can.
void ShortenOwn();

}  // namespace idlegate::heap
