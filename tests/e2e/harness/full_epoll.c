// Preloaded, this makes epoll refuse new descriptors while the file named by FULL_EPOLL exists, as
// at fs.epoll.max_user_watches. That limit belongs to the whole machine, so no test may lower it.
// Workers are spared, so that clients can still set the other threads to work.
#define _GNU_SOURCE
#include <errno.h>
#include <stdlib.h>
#include <string.h>
#include <sys/epoll.h>
#include <sys/prctl.h>
#include <sys/syscall.h>
#include <unistd.h>

int epoll_ctl(int epoll, int operation, int fd, struct epoll_event* event) {
  char thread[16] = {0};
  prctl(PR_GET_NAME, thread);
  if (operation != EPOLL_CTL_ADD || strncmp(thread, "worker", 6) == 0 ||
      access(getenv("FULL_EPOLL"), F_OK) != 0) {
    return (int)syscall(SYS_epoll_ctl, epoll, operation, fd, event);
  }
  // The kernel finds a descriptor that is already watched before it looks at the limit.
  errno = syscall(SYS_epoll_ctl, epoll, EPOLL_CTL_MOD, fd, event) == 0 ? EEXIST : ENOSPC;
  return -1;
}
