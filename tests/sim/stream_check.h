// Checks the bytes that each peer of one visit gets, and how its stream ends.
#pragma once

#include "tests/sim/record.h"

namespace idlegate::sim {

class StreamCheck {
 public:
  explicit StreamCheck(const Record& record) : record_(record) {}

  void Check();
  void CheckAtEnd() const;

 private:
  [[nodiscard]] const Peer* SourceFor(Side to) const;
  void CheckData(Side to);
  void CheckEnding(Side to) const;

  const Record& record_;
  PerSide<size_t> compared_{};
};

}  // namespace idlegate::sim
