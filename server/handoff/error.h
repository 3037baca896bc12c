// Why a takeover, or the link that follows it, cannot go on.
#pragma once

#include <stdexcept>

namespace idlegate::handoff {

class Error : public std::runtime_error {
 public:
  using std::runtime_error::runtime_error;
};

inline void Require(bool condition, const char* fault) {
  if (!condition) throw Error(fault);
}

}  // namespace idlegate::handoff
