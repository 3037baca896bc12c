// What is to happen at later times on the fake clock.
#pragma once

#include <functional>
#include <map>

#include "config/timeouts.h"

namespace idlegate::sim {

class Agenda {
 public:
  void At(TimePoint time, std::function<void()> action) {
    actions_.emplace(time, std::move(action));
  }
  [[nodiscard]] TimePoint next() const {
    return actions_.empty() ? kNever : actions_.begin()->first;
  }
  // Returns whether anything was due.
  bool Run(TimePoint now) {
    const bool due = next() <= now;
    while (next() <= now) actions_.extract(actions_.begin()).mapped()();
    return due;
  }

 private:
  std::multimap<TimePoint, std::function<void()>> actions_;
};

}  // namespace idlegate::sim
