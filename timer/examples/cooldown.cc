// A spell that cannot be cast again while its embedded node is armed.
#include <idlegate/timer.h>
#include <idlegate/triggers.h>

#include <cstdio>

using namespace std::chrono_literals;

class Spell : idlegate::TimerNode {
 public:
  explicit Spell(idlegate::Timer& timer)
      : TimerNode([](TimerNode&) { std::puts("ready"); }), timer_(timer) {}
  ~Spell() { timer_.DelTimeout(*this); }

  void Cast() {
    std::puts(armed() ? "cooling down" : "fireball");
    if (!armed()) timer_.Refresh(*this, 200ms);
  }

 private:
  idlegate::Timer& timer_;
};

int main() {
  idlegate::Timer& timer = idlegate::Timer::GetInstance();
  Spell fireball(timer);
  fireball.Cast();
  fireball.Cast();
  idlegate::RunBySleeping(timer);
  fireball.Cast();
}
