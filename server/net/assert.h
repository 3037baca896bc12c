// Checks of invariants. A gateway in service skips them, since aborting would drop every client.
#pragma once

#include <cstdio>
#include <cstdlib>

namespace idlegate {

// On in debug and sanitizer builds, and with IDLEGATE_ASSERTS in the environment. It is not decided
// at compile time, so that the tests check the very code that is released.
#ifdef NDEBUG
inline bool asserts_on = std::getenv("IDLEGATE_ASSERTS") != nullptr;
#else
inline bool asserts_on = true;
#endif

[[noreturn, gnu::cold]] inline void AssertionFailed(const char* what, const char* file, int line) {
  std::fprintf(stderr, "%s:%d: assertion failed: %s\n", file, line, what);
  std::abort();
}

}  // namespace idlegate

#define IDLEGATE_ASSERT(condition)        \
  (!::idlegate::asserts_on || (condition) \
       ? void()                           \
       : ::idlegate::AssertionFailed(#condition, __FILE__, __LINE__))
