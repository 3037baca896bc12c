// A POST of JSON, and what came of it.
#pragma once

#include <string>
#include <vector>

#include "config/timeouts.h"

namespace idlegate {

struct HttpPost {
  std::string body;
  std::vector<std::string> headers;
};

struct HttpAnswer {
  static constexpr size_t kMaxBody = size_t{64} << 10;

  [[nodiscard]] bool succeeded() const { return status / 100 == 2; }
  // For the log, so with nothing of the body, which may hold secrets.
  [[nodiscard]] std::string Describe() const {
    return status != 0 ? "status " + std::to_string(status) : failure;
  }

  long status = 0;      // 0 unless a whole answer came.
  std::string failure;  // Why none came.
  bool timed_out = false;
  Duration retry_after{};
  std::string body;  // Its first kMaxBody bytes.
};

}  // namespace idlegate
