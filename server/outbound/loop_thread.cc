#include "server/outbound/loop_thread.h"

#include <pthread.h>

namespace idlegate {

LoopThread::LoopThread(const char* name) : thread_([this] { loop_.Run(); }) {
  pthread_setname_np(thread_.native_handle(), name);
}

LoopThread::~LoopThread() {
  loop_.Stop();
  thread_.join();
}

}  // namespace idlegate
