// An order that cancels itself unless it is paid in time. The payment may come from any thread.
#include <idlegate/timer_thread.h>

#include <cstdio>
#include <future>

int main() {
  using namespace std::chrono_literals;
  std::promise<void> cancelled;
  idlegate::TimerThread timers;

  // DelTimeout() settles the race: an order is either paid or cancelled, never both.
  const auto pay = [&](int order, const idlegate::RemoteHandle& expiry) {
    std::printf("order %d: %s\n", order, timers.DelTimeout(expiry) ? "paid" : "too late to pay");
  };

  pay(1, timers.AddTimeout(30min, [] { std::puts("order 1: cancelled"); }));

  const idlegate::RemoteHandle second = timers.AddTimeout(100ms, [&] {
    std::puts("order 2: cancelled");
    cancelled.set_value();
  });
  cancelled.get_future().wait();
  pay(2, second);
}
