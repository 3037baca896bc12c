// Preloaded, this shifts a process's wall clock by the seconds that the symbolic link named by
// WALL_CLOCK_OFFSET points to. libfaketime will not do: it also shifts a timerfd's absolute
// monotonic deadlines, which no real jump of the clock does.
#define _GNU_SOURCE
#include <stdlib.h>
#include <sys/syscall.h>
#include <time.h>
#include <unistd.h>

int clock_gettime(clockid_t clock, struct timespec* now) {
  const int result = (int)syscall(SYS_clock_gettime, clock, now);
  char offset[32] = {0};
  if ((clock == CLOCK_REALTIME || clock == CLOCK_REALTIME_COARSE) &&
      readlink(getenv("WALL_CLOCK_OFFSET"), offset, sizeof offset - 1) > 0) {
    now->tv_sec += atol(offset);
  }
  return result;
}
