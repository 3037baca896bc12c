// Seeded choices that are the same with every standard library.
#pragma once

#include <cstdint>
#include <initializer_list>

#include "config/timeouts.h"

namespace idlegate::sim {

class Random {
 public:
  explicit Random(uint64_t seed) : state_(seed) {}

  uint64_t Next() {
    uint64_t value = state_ += 0x9e37'79b9'7f4a'7c15;
    for (int round = 0; round < 3; ++round) value = (value ^ value >> 29) * 0xd6e8'feb8'6659'fd93;
    return value ^ value >> 32;
  }
  // Both ends included.
  size_t Between(size_t low, size_t high) { return low + Next() % (high - low + 1); }
  Duration Between(Duration low, Duration high) {
    return low + Duration(Between(0, static_cast<size_t>((high - low).count())));
  }
  bool OneIn(size_t count) { return Next() % count == 0; }
  template <typename T>
  T Pick(std::initializer_list<T> choices) {
    return choices.begin()[Next() % choices.size()];
  }

 private:
  uint64_t state_;
};

}  // namespace idlegate::sim
