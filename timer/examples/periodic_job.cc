// A job that runs every 100 ms, however long each run takes, and stops itself.
#include <idlegate/timer.h>
#include <idlegate/triggers.h>

#include <cstdio>

int main() {
  using namespace std::chrono_literals;
  idlegate::Timer timer;
  idlegate::TimerHandle job;
  job = timer.AddPeriodic(100ms, [&, run = 0]() mutable {
    std::printf("run %d\n", ++run);
    if (run == 3) timer.DelTimeout(job);
  });
  idlegate::RunBySleeping(timer);
}
