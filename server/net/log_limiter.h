// Lets one kind of warning through once a second, and says how many it held back.
#pragma once

#include <cstdint>
#include <string>

#include "config/timeouts.h"

namespace idlegate {

class LogLimiter {
 public:
  // `text` makes the line, and is called only if it is logged.
  template <typename Text>
  void Warn(TimePoint now, Text text) {
    if (now < quiet_until_) {
      ++held_back_;
    } else {
      Write(now, text());
    }
  }

 private:
  void Write(TimePoint now, const std::string& line);

  TimePoint quiet_until_;
  uint64_t held_back_ = 0;
};

}  // namespace idlegate
